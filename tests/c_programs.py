"""Building and running exported C, on this machine and on an emulated Cortex-M4."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np

STRICT = ["-pedantic", "-Wall", "-Wextra", "-Wdouble-promotion", "-Wshadow", "-Wconversion", "-Werror"]
CORTEX_M4 = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
DRIVER = """
#include "plant.h"
long state_size(void) { return (long)sizeof(plant_state); }
void run(plant_state *s, int start, long rows, long measured, const plant_real *u, const plant_real *y, plant_real *out)
{
    long t;
    if (start) plant_init(s, u);
    for (t = 0; t < rows; t++) {
        plant_step(s, u + t * PLANT_INPUTS, out + t * PLANT_OUTPUTS);
        if (t < measured) MEASURE(s, y + t * PLANT_OUTPUTS);
    }
}
"""
AVR_MAIN = """
#include <avr/io.h>
#include "plant.h"
int main(void)
{
    const char *text = plant_self_test() ? "FAILED\\n" : "passed\\n";
    UCSR0B = 1 << TXEN0;
    for (; *text; text++) {
        while (!(UCSR0A & 1 << UDRE0)) {}
        UDR0 = *text;
    }
    __asm__ volatile("cli\\n sleep"); /* ends the simulation */
}
"""


def call(*command, folder=None):
    done = subprocess.run([str(word) for word in command], cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Program:
    """The export named plant in a folder, loaded into this process. Each folder can be loaded once."""

    def __init__(self, folder, optimize="-O1", measure="plant_correct"):
        Path(folder, "driver.c").write_text(DRIVER)
        flags = ["-std=c99", *STRICT, *optimize.split(), f"-DMEASURE={measure}", "-DPLANT_SELF_TEST", "-fPIC"]
        call("gcc", *flags, "-fno-semantic-interposition", "-c", "driver.c", "plant.c", folder=folder)
        # Linked without those flags, some of which would have this process flush subnormal numbers to zero.
        call("gcc", "-shared", "driver.o", "plant.o", "-lm", "-o", "plant.so", folder=folder)
        header = Path(folder, "plant.h").read_text()
        self.real = np.float32 if "typedef float" in header else np.float64
        self.outputs = int(header.split("#define PLANT_OUTPUTS")[1].split()[0])
        self.library = ctypes.CDLL(str(Path(folder, "plant.so")))
        self.state = np.full(self.library.state_size(), 0xFF, dtype=np.uint8)

    def run(self, u, y=(), *, start=True):
        """Step through `u`, measuring after each of the first rows, as many as `y` has."""
        u, y = np.ascontiguousarray(u, self.real), np.ascontiguousarray(y, self.real)
        out = np.empty((len(u), self.outputs), self.real)
        sizes = ctypes.c_long(len(u)), ctypes.c_long(len(y))
        self.library.run(self.state.ctypes, int(start), *sizes, u.ctypes, y.ctypes, out.ctypes)
        return out


def emulated_self_test(folder):
    """What the self-test prints on a Cortex-M4."""
    start = Path(__file__).parents[1] / "examples" / "cortex_m4_start.c"
    flags = [*STRICT, "-O2", "-DPLANT_SELF_TEST_MAIN", "--specs=rdimon.specs", "-Wl,--section-start=.vectors=0"]
    call(*CORTEX_M4, *flags, "plant.c", start, "-lm", "-o", "test.elf", folder=folder)
    board = ["-M", "mps2-an386", "-display", "none", "-nic", "none", "-semihosting"]
    return call("qemu-system-arm", *board, "-kernel", "test.elf", folder=folder)


def avr_self_test(folder):
    """What the self-test prints on an 8-bit ATmega2560."""
    Path(folder, "main.c").write_text(AVR_MAIN)
    flags = ["-mmcu=atmega2560", "-std=gnu99", "-Os", "-DPLANT_SELF_TEST"]
    call("avr-gcc", *flags, "plant.c", "main.c", "-lm", "-o", "test.elf", folder=folder)
    board = ["simavr", "-m", "atmega2560", "-f", "16000000", "test.elf"]
    done = subprocess.run(board, cwd=folder, capture_output=True, text=True, timeout=300)
    return done.stdout + done.stderr


def footprint(folder):
    """Bytes on a Cortex-M4: flash with what libm and libc add, mutable globals, and the deepest stack at most."""
    roots = [f"-Wl,-u,plant_{name}" for name in ("init", "step", "correct", "adapt")]
    call(*CORTEX_M4, "-std=c99", "-Os", "-fstack-usage", "-c", "plant.c", folder=folder)
    link = ["-nostartfiles", "--specs=nano.specs", "-Wl,--gc-sections,-e,plant_step", *roots]
    call(*CORTEX_M4, *link, "plant.o", "-lm", "-o", "size.elf", folder=folder)
    text, data, zeroed = map(int, call("arm-none-eabi-size", "size.elf", folder=folder).splitlines()[1].split()[:3])
    stack = sum(int(line.split("\t")[1]) for line in Path(folder, "plant.su").read_text().splitlines())
    return text + data, data + zeroed, stack
