"""Plugins that offer containers."""

from support import make_adapter, write
from test_kit import shell

RIVAL = """#include <provgate.h>
static bool expand(pvg_expansion *e, json_object *d, const pvg_digest *f, pvg_error **err) { return true; }
static const struct pvg_container rival = { sizeof rival, "provgate.bundle.v1", expand };
PVG_PLUGIN(.containers = (const struct pvg_container *const[]){ &rival, NULL });
"""


def test_two_containers_of_one_type_stop_every_gate(gate):
    gate.run("pin", make_adapter(gate.tmp / "a"))
    plugins = write(gate.tmp / "plugins/rival.c", RIVAL).parent
    shell("cc -shared -fPIC -o verifier-rival.so rival.c $(pkg-config --cflags provgate)", cwd=plugins)
    done = gate.run("verify", "a", env={"PROVGATE_PLUGIN_PATH": str(plugins)}, status=2)
    assert "verifier-rival.so: the container type `provgate.bundle.v1` is taken" in done.text
