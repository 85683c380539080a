// Correct: the twin of the case in `faults`, with all that is missing there.
#define FIXED true
#include "../faults/undefined_values_of_every_kind.cu"
