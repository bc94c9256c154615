"""Every number that decides what is a sensor fault. `python -m benchmarks.accuracy.faults` measures their effect.

A move is the size of a signal's change from one row to the next, and a hold is a run of equal values.
"""

FEWEST_VALUES = 20  # a shorter signal has no usual behaviour to compare with
MOST_VALUES = 20_000  # quantiles are taken from an even sample of about this many
ROUNDING = 1e-9  # of a signal's range; smaller moves are the arithmetic's
RESOLUTION_QUANTILE = 0.02  # of the moves; not the very smallest, which may be a step cut short by a limit
LARGE_MOVE_QUANTILE = 0.995  # the "largest" move, with room for a few other faults
WIDE_RANGE_QUANTILE = 0.02  # a signal's range leaves out this share at each end, for the same reason
LEAP_OVER_RANGE = 0.2  # no smaller move is a leap
WILD = 3  # ranges away, where a value cannot be one of the signal's own levels

# Dropouts
MOST_FILL_VALUES = 3  # in one signal
FILL_GAP = 0.25  # a fill value is this far outside the other values, as a share of their range,
FILL_GAP_OVER_SPACING = 2  # and this many times as far as any of them is from the next;
FILL_LEAP = 2  # or the signal gets there and back in moves this many times its largest others
MOST_ZEROS = 0.3  # a signal that is zero for more of the time is switched off

# Spikes
LONGEST_SPIKE = 10  # rows
USUAL_MOVE_QUANTILE = 0.9
RANGE_QUANTILE = 0.05  # the range that spikes are measured against leaves out this share at each end
SPIKE_OVER_USUAL_MOVE = 8
CALM_ROWS = 10  # on either side of a spike, in which the output makes only
CALM_MOVE = 0.25  # this share of the spike's move; it also comes back to within this share
MOST_LEAPS, MOST_LEAPS_SHARE = 20, 0.05  # an output with more than both is spiky by nature
FAR_END = 4  # ranges from the middle, beyond which a first or last value is itself a spike
LONGEST_SMALL_INPUT_SPIKE = 3  # rows; a longer leap of less than the input's range is a step
INPUT_SPIKE_OVER_USUAL_MOVE = 3  # lower than for outputs, since the outputs must confirm it

# Frozen stretches
SHORTEST_FREEZE = 6  # values
HOLD_CHANCE = 1e-4  # that a hold so long would turn up anywhere in the log, going by the signal's short holds
NOISE_WINDOW = 16  # values on either side of a hold
NOISE_ORDER = 4  # of the differences that show the noise; lower ones are ruled by a quick signal
NOISE_OVER_RESOLUTION = 4  # rounding alone seldom gives larger differences of that order
NOISY_SHARE = 0.45  # of those differences change sign: 0.8 in white noise, and few in a smooth signal
CATCH_UP = 3  # times its largest other move, when a frozen sensor comes back
CATCH_UP_OVER_RESOLUTION = 5
MOST_CATCH_UP_TRAVEL = 0.5  # of the other moves' sum; a quick plant with no noise moves mostly in such jumps
RESTLESS_SHARE = 0.9  # an input that moves in this share of its other rows has no reason to hold
MOST_HOLDS_TESTED = 10  # of one input, since each costs a regression
HANG_MARGIN = 0.1  # of a frozen stretch at each end, where other signals may not have hung yet

# Repeats of a slower source
FEWEST_UPDATES = 20
REGULAR_SHARE = 0.5  # of the intervals are within a row of the period; the rest span updates that changed nothing
EARLY_SHARE = 0.02  # of the intervals may be shorter
LARGE_UPDATE_SHARE = 0.1  # of the updates exceed one step of the resolution, unlike those of a quantised ramp
STATIC_VARIATION = 4  # ranges that an output travels, sorted by an input, if it is a function of that input alone

# Whether an input caused what an output did
LONGEST_DELAY = 400  # rows
LIKELY_DELAY = 3  # rows; a coincidence at a longer delay counts for less
MOST_EVENTS = 200
RARITY_CHANCE = 2e-4  # strict, since a fault that stays does far more harm than a true leap that goes
PULSE_OVER_USUAL_LEVEL, PULSE_QUANTILE, PULSE_WEIGHT = 8, 0.98, 1000
SWITCHING_CHANCE = 0.01  # lenient, since a step before every edge is seldom possible at all
LONGEST_SWITCH_DELAY = 20  # rows
SAME_ROWS = 0.85  # an input that is out of range in this share of an output's faulty rows may have the same fault
STATIC_CORRELATION = 0.97  # an output this well correlated with an input may follow it at once
FEEDTHROUGH_SIGMAS = 3  # standard errors that are added to the estimated feedthrough

# Whether the outputs confirm an input, by an ARX model
OUTPUT_LAGS, INPUT_LAGS, OTHER_INPUT_LAGS = 8, 60, 4
ROWS_PER_LAG = 12
MOST_ARX_ROWS, MOST_ARX_SIGNALS = 3000, 8
EVIDENCE = 30  # twice the log likelihood ratio in favour of the mended input
EVIDENCE_OF_SATURATION = 10  # likewise, in favour of the clipped input
UNEXPLAINED_VARIANCE = 1.5  # times the usual variance of the residuals, while an input is frozen,
UNEXPLAINED_SIGMAS = 5  # and this many standard errors above it
