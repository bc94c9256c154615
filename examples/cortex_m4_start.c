/* Starts a program on QEMU's Cortex-M4 board, mps2-an386. docs/deploying.md has the commands. */
extern void _start(void);

static void reset(void)
{
    *(volatile unsigned long *)0xE000ED88 |= 0xFul << 20; /* switch on the floating-point unit */
    __asm__ volatile("dsb\n isb");
    _start();
}

__attribute__((section(".vectors"), used)) static const struct {
    unsigned long stack_top;
    void (*reset)(void);
} vectors = {0x20400000, reset};
