#include "watch/secrets.h"

#include <string.h>

#include "base/process.h"
#include "base/secrets.h"
#include "util/memory.h"

enum { LONGEST_COMMAND = 1024 };

char *secrets_safe_command(pid_t pid) {
    char words[LONGEST_COMMAND];
    ssize_t length = process_read_file(pid, "cmdline", words, sizeof words);
    while (length > 0 && !words[length - 1])
        length--;
    char *command = memory_new(4 * sizeof words + 1, 1);
    char *end = command;
    bool follows_secret_flag = false;
    bool is_code = false;
    for (char *word = words, *next = NULL; word < words + length; word = next) {
        next = word + strlen(word) + 1;
        if (is_code)
            secrets_hide_in_code(word, LANGUAGE_PYTHON);
        is_code = strcmp(word, "-c") == 0;
        char *value = strchr(word, '=');
        if (value)
            *value++ = '\0';
        bool secret = (value || *word == '-') && !strchr(word, ' ') && secrets_is_secret_key(word);
        bool hidden = follows_secret_flag && *word != '-';
        end = stpcpy(stpcpy(end, word == words ? "" : " "), hidden ? "..." : word);
        if (value && !hidden)
            end = stpcpy(stpcpy(end, "="), secret ? "..." : value);
        follows_secret_flag = secret && !value;
    }
    secrets_hide(command);
    return command;
}
