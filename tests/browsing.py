"""The real frontend in a real browser, driven as a user would drive it."""

import json
from contextlib import contextmanager, nullcontext
from tempfile import NamedTemporaryFile

from playwright.sync_api import expect

from comfy_host import FRONTENDS, NEWEST_FRONTEND, ROOT
from dev_setup import chromium
from prompts import node

NEWEST_ROOT = FRONTENDS / NEWEST_FRONTEND / "comfyui_frontend_package" / "static"
TIMEOUT_MS = 180_000
SETTINGS = {
    "Comfy.TutorialCompleted": True,
    "Comfy.Minimap.Visible": False,
    "Comfy.Workflow.Persist": False,
    "Comfy.Notification.ShowVersionUpdates": False,
    "Comfy.VersionCompatibility.DisableWarnings": True,
}
EDIT = "DiffBodyEditPoseShape"
expect.set_options(timeout=30_000)


def launch(playwright):
    """This browser resolves no name, so the frontend reaches nothing but the test's own host."""
    only_the_host = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    flags = [only_the_host, "--no-proxy-server", "--enable-unsafe-swiftshader"]
    return playwright.chromium.launch(executable_path=chromium(), args=flags)


@contextmanager
def frontend(browser, host, size=(1280, 800)):
    host.request("/api/settings", SETTINGS)
    viewport = {"width": size[0], "height": size[1]}
    with browser.new_context(viewport=viewport, reduced_motion="reduce") as context:
        context.set_default_timeout(TIMEOUT_MS)
        yield Frontend(context.new_page(), host)


def shipped(name):
    return json.loads((ROOT / "workflows" / f"{name}.json").read_text("utf-8"))


class Frontend:
    def __init__(self, page, host):
        self.page, self.host = page, host
        self.requests, self.faults = [], []
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("pageerror", lambda error: self._note(f"{error.message} {error.stack}"))
        page.on("console", lambda line: line.type == "error" and self._note(f"{line.text}"))
        self.reload()

    def _note(self, fault):
        if "DiffBody" in fault or "THREE" in fault:
            self.faults.append(fault)

    def reload(self):
        self.page.goto(self.host.url)
        self.page.wait_for_function("window.app?.extensionManager?.workflow.activeWorkflow")
        self.page.wait_for_function("!app.extensionManager.spinner")

    def use_vue_nodes(self, on):
        self.page.evaluate(
            "on => app.extensionManager.setting.set('Comfy.VueNodes.Enabled', on)", on
        )

    def open(self, workflow):
        self.page.evaluate("async workflow => void await app.loadGraphData(workflow)", workflow)

    def click_template(self, name):
        """Templates, the pack's name, and the card."""
        page = self.page
        page.get_by_role("button", name="Templates").first.click()
        page.get_by_role("dialog").get_by_role("button", name="DiffBody", exact=True).click()
        card = page.get_by_test_id(f"template-workflow-{name}")
        card.scroll_into_view_if_needed()
        expect(card.locator("img").first).to_have_js_property("naturalWidth", 400)
        card.click()
        # The newest frontend first offers the models that are missing.
        page.locator(f"[data-testid=template-workflow-{name}]:visible").wait_for(state="detached")
        if page.get_by_test_id("template-workflow-detail").is_visible():
            page.locator("[data-testid=template-workflow-detail] footer button").first.click()
        opened = "name => app.extensionManager.workflow.activeWorkflow.filename.startsWith(name)"
        page.wait_for_function(opened, arg=name, timeout=30_000)

    def saved(self):
        """The workflow, as Save writes it."""
        return json.loads(self.page.evaluate("JSON.stringify(app.rootGraph.serialize())"))

    def prompt(self):
        return self.page.evaluate("async () => (await app.graphToPrompt()).output")

    def on_node(self, kind, function, argument=None):
        """Calls a JavaScript function of (node, argument), for the first node of this type."""
        found = "app.canvas.graph.nodes.find(node => node.type === kind)"
        return self.page.evaluate(
            f"([kind, given]) => ({function})({found}, given)", [kind, argument]
        )

    def get(self, kind, name):
        return self.on_node(kind, "(n, name) => n.widgets.find(w => w.name === name).value", name)

    def set(self, kind, **values):
        change = (
            "(n, values) => n.widgets.forEach(w => w.name in values && (w.value = values[w.name]))"
        )
        self.on_node(kind, change, values)

    def show(self, kind):
        """Brings a node into view, at its natural size. Of a tall one, the lower part."""
        self.on_node(
            kind,
            """async node => {
                app.canvas.ds.scale = 1;
                const top = Math.min(150, 650 - node.size[1]);
                app.canvas.ds.offset = [200 - node.pos[0], top - node.pos[1]];
                app.canvas.draw(true, true);
                await new Promise(requestAnimationFrame);
            }""",
        )

    def press(self, kind, name):
        """Clicks a button widget, in whichever way the node is drawn."""
        self.show(kind)
        label, x, y = self.on_node(
            kind,
            """(node, name) => {
                const {label = name, y} = node.widgets.find(widget => widget.name === name);
                const place = [node.pos[0] + node.size[0] / 2, node.pos[1] + y + 10];
                return [label, ...app.canvasPosToClientPos(place)];
            }""",
            name,
        )
        if self.page.evaluate("LiteGraph.vueNodesMode"):
            self.page.get_by_role("button", name=label, exact=True).click()
        else:
            self.page.mouse.click(x, y)

    @contextmanager
    def queue_held(self):
        with NamedTemporaryFile(dir=self.host.base) as gate:
            self.host.queue({"gate": node("ProbeGate", path=gate.name)})
            yield

    def run(self, start=None, watched=False):
        """Presses Run, or calls `start`, and waits for the host.

        The newest frontend shows no results of a run that ends before it has read the run's id. So
        a `watched` run waits behind another prompt, which also empties the host's cache.
        """
        command = "async () => void await app.extensionManager.command.execute('Comfy.QueuePrompt')"
        sending = self.page.expect_response(
            lambda sent: sent.url.endswith("/prompt") and sent.request.post_data
        )
        with self.queue_held() if watched else nullcontext(), sending as sent:
            start() if start else self.page.evaluate(command)
        answer = sent.value.json()
        assert not answer.get("error") and not answer["node_errors"], answer
        return self.host.wait(answer["prompt_id"])

    def editor(self, ready=True):
        self.press(EDIT, "pose_editor")
        editor = Editor(self.page)
        editor.frame.locator("body.ready, body[data-state=failed]").wait_for()
        assert (editor.status == "") == ready, editor.status
        return editor


class Editor:
    def __init__(self, page):
        self.page, self.frame = page, page.frame_locator("iframe[title='Pose editor']")

    @property
    def status(self):
        return self.frame.locator("#status").text_content()

    def drawn(self):
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def click(self, name):
        self.frame.get_by_role("button", name=name, exact=True).click()
        self.drawn()

    def close(self, name):
        self.click(name)
        expect(self.page.locator("iframe[title='Pose editor']")).to_have_count(0)

    def place(self, joint, view="front"):
        """A handle's middle on the screen, as x + iy."""
        box = self.frame.locator(f"#{view} [data-joint={joint}]").bounding_box()
        return complex(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def drag(self, joint, to, view="front"):
        start, mouse = self.place(joint, view), self.page.mouse
        mouse.move(start.real, start.imag)
        mouse.down()
        mouse.move(to.real, to.imag, steps=2)
        mouse.up()
        self.drawn()

    def in_photo(self, place, width):
        """A place on the screen, in the pixels of a photo of this width."""
        box = self.frame.locator("#ground").bounding_box()
        return (place - complex(box["x"], box["y"])) * width / box["width"]
