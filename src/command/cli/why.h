#pragma once

// `gpuleak why`. Returns the exit code.
int why_main(char **words);
