"""The int64 cells through which a program's threads agree. Each has a cache line to itself."""

LINE_CELLS = 16  # two lines, since some processors fetch them in pairs

GIVE_WAY = 0  # the address of `sched_yield`
ARRIVALS = 1 * LINE_CELLS  # at barriers inside kernels
FINISHED = 2 * LINE_CELLS  # pieces of the current kernel
TURN = 3 * LINE_CELLS  # kernels that are complete
CLAIMS = 4 * LINE_CELLS  # and on, a line for each thread: turn * MOST_PIECES + pieces taken

MOST_PIECES = 8  # of a kernel, for each thread
ABANDONED = 1 << 62  # in ARRIVALS and TURN, it tells every thread to stop

# A row of a program's table is one kernel.
ADDRESS, PIECES, MEETS, POINTERS = range(4)
ROW_CELLS = POINTERS + 15
