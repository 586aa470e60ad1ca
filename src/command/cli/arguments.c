#include "cli/arguments.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/exit_codes.h"
#include "base/warn.h"
#include "cli/home.h"

void arguments_refuse(const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    warn_user("%s", message);
    exit(EXIT_USAGE);
}

static void print_help(unsigned command) {
    if (command == FOR_LAUNCH)
        puts("Usage: gpuleak [OPTIONS] [--] COMMAND [ARG...]\n"
             "       gpuleak report [OPTIONS] DIR\n"
             "       gpuleak why PID\n"
             "       gpuleak ps\n"
             "       gpuleak doctor [PYTHON]\n\n"
             "Run a command, and report what grows in its GPU memory, what holds that, and the "
             "fix.\n");
    else
        puts("Usage: gpuleak report [OPTIONS] DIR\n\n"
             "Judge the journals in DIR again, and bring its reports up to date.\n");
    for (const option *entry = option_table; entry < option_table + OPTION_COUNT; entry++) {
        if (!(entry->commands & command))
            continue;
        printf("  --%s%s%s", entry->flag, entry->value_name ? " " : "",
               entry->value_name ? entry->value_name : "");
        if (entry->variable)
            printf("  ($%s)", entry->variable);
        printf("\n        %s\n", entry->help);
    }
    puts("  --print-preload\n        print the library's path, for LD_PRELOAD\n"
         "  --help, --version\n\n"
         "The exit code is the command's own, unless that is 0 and a gate was asked for:\n"
         "0 pass, 23 fail, 24 unjudged. 125 is a usage error.");
}

bool arguments_is_help(const char *word) {
    return word && (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0);
}

static void answer_question(const char *word, unsigned command) {
    if (arguments_is_help(word))
        print_help(command);
    else if (strcmp(word, "--version") == 0)
        puts("gpuleak " GPULEAK_VERSION);
    else if (strcmp(word, "--print-preload") == 0)
        puts(home_preload());
    else
        return;
    exit(EXIT_SUCCESS);
}

static option_id find_flag(const char *word, unsigned command) {
    size_t length = strcspn(word, "=");
    for (option_id id = 0; id < OPTION_COUNT && word[1] == '-'; id++) {
        const option *entry = &option_table[id];
        if (length != strlen(entry->flag) + 2 || strncmp(word + 2, entry->flag, length - 2) != 0)
            continue;
        if (!(entry->commands & command))
            arguments_refuse("--%s is an option of %s", entry->flag,
                             command == FOR_LAUNCH ? "`gpuleak report`" : "`gpuleak COMMAND` only");
        return id;
    }
    arguments_refuse("unknown option '%s'. See gpuleak --help", word);
}

// Returns the last word that it used.
static char **take_flag(char **word, unsigned command, options *flags) {
    answer_question(*word, command);
    option_id id = find_flag(*word, command);
    const char *equals = strchr(*word, '=');
    if (equals)
        flags->text[id] = equals + 1;
    else if (option_table[id].takes == TAKES_NOTHING)
        flags->text[id] = "1";
    else if (word[1] && strncmp(word[1], "--", 2) != 0)
        flags->text[id] = *++word;
    else
        arguments_refuse("--%s needs a value: %s", option_table[id].flag,
                         option_table[id].value_name);
    return word;
}

char **arguments_read(char **words, unsigned command, options *given) {
    options flags = {0};
    char **rest = words;
    bool reading_flags = true;
    for (char **word = words; *word; word++) {
        if (reading_flags && strcmp(*word, "--") == 0) {
            reading_flags = false;
        } else if (reading_flags && (*word)[0] == '-' && (*word)[1]) {
            word = take_flag(word, command, &flags);
        } else {
            *rest++ = *word;
            reading_flags &= command != FOR_LAUNCH;
        }
    }
    *rest = NULL;

    options_from_environment(given);
    for (option_id id = 0; id < OPTION_COUNT; id++)
        if (flags.text[id])
            given->text[id] = NULL;
    option_error error;
    if (!options_check(&flags, true, &error) || !options_check(given, false, &error))
        arguments_refuse("%s", error.text);
    for (option_id id = 0; id < OPTION_COUNT; id++)
        if (flags.text[id])
            given->text[id] = flags.text[id];
    return words;
}
