#include "base/files.h"

#include <string.h>

#include "base/text.h"

bool files_name_begins(const char *path, const char *start) {
    const char *slash = strrchr(path, '/');
    return strncmp(slash ? slash + 1 : path, start, strlen(start)) == 0;
}

bool files_is_gpuleaks(const char *path) {
    return TEXT_HAS(path, "/gpuleak/_");
}

// Fingerprints are made of the user's frames, so a change here can void a suppression.
bool files_is_users(const char *path) {
    return !files_is_gpuleaks(path) &&
           !TEXT_STARTS(path, "/usr/lib", "/lib/", "/lib64/", "<frozen ", "<eval_with_key>") &&
           !TEXT_HAS(path, "/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3",
                     "/lib-dynload/", "/torchinductor_");
}
