import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

from comfy_host import COMFYUI, ROOT, host_environment

LAYERS = "core perception body fitting texture scene editing rendering sizes refinement".split()  # noqa: SIM905
HOST_MODULES = {path.stem for path in COMFYUI.iterdir()}
COMMAND_ONLY = ("pyvips", "pyvips-binary", "Jinja2", "psutil", "av")
REQUIRED = re.findall(r"^[^#\n].*", (ROOT / "requirements.txt").read_text(), re.MULTILINE)
METHOD = sorted((ROOT / "diffbody_ops").rglob("*.py"))


def imports(path):
    """(level, first name) of each import in a file."""
    for statement in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(statement, ast.Import):
            yield from ((0, alias.name.split(".")[0]) for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            yield statement.level, (statement.module or statement.names[0].name).split(".")[0]


def test_the_wheel_needs_what_the_manager_installs_and_the_commands_own():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for_nodes = [line for line in project["dependencies"] if not line.startswith(COMMAND_ONLY)]
    assert for_nodes == REQUIRED
    assert len(project["dependencies"]) == len(for_nodes) + len(COMMAND_ONLY)
    capped = [line for line in project["dependencies"] if "==" in line or "<" in line]
    assert all(line.startswith(("opencv", "open_clip")) for line in capped)  # see test_install.py


def test_the_requirements_are_exactly_what_the_method_imports():
    def plain(name):
        return re.sub(r"[-_]", "", re.split(r"[>=]", name)[0].lower())

    modules = {name for path in METHOD for level, name in imports(path) if level == 0}
    owners = packages_distributions()
    used = {plain(owners[name][0]) for name in modules - sys.stdlib_module_names}
    required = set(map(plain, REQUIRED))
    assert used == required | {"pillowheif", "distributed", *map(plain, COMMAND_ONLY)} - {
        "pyvipsbinary"
    }


def test_the_method_runs_without_the_host_and_each_layer_imports_only_those_above():
    for path in METHOD:
        found = list(imports(path))
        assert not {name for level, name in found if level == 0} & HOST_MODULES, path
        if path.parent.name in LAYERS:
            allowed = LAYERS[: LAYERS.index(path.parent.name) + 1]
            assert {name for level, name in found if level == 2} <= set(allowed), path


def test_shipped_code_starts_no_process_loads_no_pickle_and_imports_itself_relatively():
    for path in [*METHOD, *(ROOT / "nodes").rglob("*.py")]:
        absolute = {name for level, name in imports(path) if level == 0}
        assert not absolute & {"subprocess", "pip", "pickle", "diffbody_ops"}, path


LOAD_PACK = """
import asyncio, socket, sys
import comfy.cli_args
comfy.cli_args.args.cpu = True
import nodes, server

def no_network(*_):
    raise SystemExit("The pack used the network")

loop = asyncio.new_event_loop()
socket.socket.connect = socket.getaddrinfo = no_network
before = set(sys.modules)
assert loop.run_until_complete(nodes.load_custom_node(sys.argv[1]))
print(*{name.split(".")[0] for name in set(sys.modules) - before})
"""


def test_the_pack_loads_under_any_name_with_no_network_and_no_slow_import(tmp_path):
    folder = "ComfyUI-DiffBody v0.1 é"
    (tmp_path / folder).symlink_to(ROOT)
    command = [sys.executable, "-c", LOAD_PACK, tmp_path / folder]
    done = subprocess.run(command, cwd=COMFYUI, env=host_environment(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    loaded = set(done.stdout.decode().split())
    assert "roma" in loaded
    assert not loaded & {"cv2", "trimesh", "open_clip", "pooch", "tflite"}
