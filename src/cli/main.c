#include <string.h>

#include "base/memory.h"
#include "cli/doctor.h"
#include "cli/launch.h"
#include "cli/ps.h"
#include "cli/report.h"

// The library looks for this, and stands aside if it has been preloaded into the command.
__attribute__((visibility("default"))) const char gpuleak_is_command = 1;

int main(int count, char **words) {
    memory_guard_json();
    if (count > 1 && strcmp(words[1], "report") == 0)
        return report_main(words + 2);
    if (count > 1 && strcmp(words[1], "doctor") == 0)
        return doctor_main(words + 2);
    if (count > 1 && strcmp(words[1], "ps") == 0)
        return ps_main(words + 2);
    return launch_main(words + (count > 0));
}
