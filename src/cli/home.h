// The files that are installed beside the command.
#pragma once

// The absolute path of libgpuleak.so. Exits with a message if it is missing.
const char *home_preload(void);
