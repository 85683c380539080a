// Correct: the twin of the case in `faults`, with all that is missing there.
#define FIXED true
#include "../faults/faults_in_one_block_of_many.cu"
