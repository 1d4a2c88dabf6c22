// Stands in front of the system's Open MPI, and never returns from the function HUNG_FUNCTION.
#include <unistd.h>

extern "C" int HUNG_FUNCTION() {
  while (true) {
    ::pause();
  }
}
