#include "gate/suppressions.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/secrets.h"
#include "base/size.h"
#include "gate/pattern.h"
#include "report/describe.h"
#include "report/fingerprint.h"

#define DIGITS "0123456789"

__attribute__((format(printf, 2, 3))) static bool refuse(suppressions_error *error,
                                                         const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return false;
}

static char *trim(char *text) {
    text += strspn(text, " ");
    size_t length = strlen(text);
    while (length > 0 && text[length - 1] == ' ')
        text[--length] = '\0';
    return text;
}

// Editors and web pages leave these where a space, or nothing, was meant. A byte-order mark turns
// up on later lines too, when files are joined.
static size_t blank_length(const char *bytes, size_t size) {
    static const char *const blanks[] = {"\t",     "\f",     "\u00a0", "\u200b",
                                         "\u202f", "\u3000", "\ufeff"};
    for (size_t i = 0; i < sizeof blanks / sizeof *blanks; i++)
        if (strlen(blanks[i]) <= size && memcmp(bytes, blanks[i], strlen(blanks[i])) == 0)
            return strlen(blanks[i]);
    return 0;
}

static char *copy_line(const char *bytes, size_t size) {
    char *line = memory_new(size + 1, 1);
    for (size_t in = 0, out = 0; in < size; out++) {
        size_t blank = blank_length(bytes + in, size - in);
        line[out] = (char)(blank ? ' ' : bytes[in]);
        in += blank ? blank : 1;
    }
    const char *trimmed = trim(line);
    return memmove(line, trimmed, strlen(trimmed) + 1);
}

// What follows `word` and its colon, if it has one. NULL if the text starts with something else.
static char *after_word(char *text, const char *word) {
    size_t length = strlen(word);
    if (strncasecmp(text, word, length) != 0 || !strchr(" :", text[length]))
        return NULL;
    text += length + strspn(text + length, " ");
    return trim(text + (*text == ':'));
}

// Cuts the line at its comment and returns that. A '#' inside a word, as in "C#", starts none.
static char *split_reason(char *line) {
    char *mark = *line == '#' ? line : strstr(line, " #");
    if (!mark)
        return line + strlen(line);
    char *reason = strchr(mark, '#') + 1;
    *mark = '\0';
    return trim(reason);
}

static bool parse_version(suppression_file *file, const char *number, suppressions_error *error) {
    long version = number[strspn(number, DIGITS)] ? 0 : strtol(number, NULL, 10);
    if (version > SUPPRESSIONS_VERSION)
        return refuse(error,
                      "this file is version %.20s, and this gpuleak reads version %d. "
                      "Upgrade gpuleak.",
                      number, SUPPRESSIONS_VERSION);
    if (version < 1)
        return refuse(error, "\"%.80s\" is not a version. Write \"version %d\".", number,
                      SUPPRESSIONS_VERSION);
    file->has_version = true;
    return true;
}

// Cuts the cap off the end of `subject`.
static bool parse_cap(char *subject, int64_t *max_bytes, suppressions_error *error) {
    for (char *word = subject; (word = strcasestr(word, "max")); word++) {
        char *next = word + 3 + strspn(word + 3, " ");
        if (word > subject && word[-1] != ' ')
            continue;
        if (word > subject && *next && (*next == ':' || (word[3] == ' ' && strchr(DIGITS, *next))))
            return refuse(error, "write the cap as max=SIZE, such as max=64MiB.");
        if (*next != '=')
            continue;
        if (!size_parse(next + 1, max_bytes))
            return refuse(error, "\"%.80s\" is not a size. Write one such as 64MiB or 0.5GiB.",
                          trim(next + 1));
        *word = '\0';
        break;
    }
    return true;
}

static char *unquote(char *text) {
    size_t length = strlen(text);
    if (length < 2 || !strchr("\"'`", *text) || text[length - 1] != *text)
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

static bool check_subject(const suppression *rule, suppressions_error *error) {
    const char *subject = rule->subject;
    if (rule->kind != BY_FINGERPRINT)
        return *subject || refuse(error, "the pattern is missing. Copy one from the report.");
    uint64_t fingerprint = 0;
    if (fingerprint_parse(subject, &fingerprint))
        return true;
    return refuse(error, "\"%.80s\" is not a fingerprint. Copy its %d digits from the report.",
                  subject, FINGERPRINT_DIGITS);
}

static bool parse_rule(suppression_file *file, char *text, const char *reason,
                       suppressions_error *error) {
    static const char *const kinds[] = {
        [BY_FINGERPRINT] = "fingerprint", [BY_HOLDER] = "holder", [BY_FRAME] = "frame"};
    suppression *rule = ARRAY_APPEND(file->rules);
    *rule = (suppression){.line = error->line,
                          .max_bytes = SUPPRESSION_NO_CAP,
                          .reason = memory_copy_valid(reason),
                          .text = memory_copy_valid(text)};
    // A path is journalled without its secrets, so a rule is matched and shown without them too.
    secrets_hide_in_quotes(rule->text);
    secrets_hide_in_quotes(text);
    char *subject = NULL;
    for (size_t i = 0; !subject && i < sizeof kinds / sizeof *kinds; i++) {
        rule->kind = (suppression_kind)i;
        subject = after_word(text, kinds[i]);
    }
    if (!subject)
        return refuse(error, "\"%.80s\" is not a rule. Start it with fingerprint, holder or frame.",
                      text);
    if (!parse_cap(subject, &rule->max_bytes, error))
        return false;
    rule->subject = pattern_normalize(unquote(trim(subject)));
    if (!check_subject(rule, error))
        return false;
    if (!*reason)
        return refuse(error, "the rule has no reason. End it with \" # why this may stay\".");

    // A cap that slipped into the reason would leave the rule without one, and nobody would know.
    const char *stray = strcasestr(reason, "max=");
    int64_t ignored = 0;
    if (stray && rule->max_bytes == SUPPRESSION_NO_CAP && (stray == reason || stray[-1] == ' ') &&
        size_parse(stray + strlen("max="), &ignored))
        return refuse(error, "the cap is inside the reason. Move max=SIZE before the \"#\".");
    return true;
}

static bool parse_line(suppression_file *file, const char *line, suppressions_error *error) {
    SCOPED char *copy = memory_copy_text(line);
    const char *reason = split_reason(copy);
    char *text = trim(copy);
    const char *version = after_word(text, "version");
    return !*text ||
           (version ? parse_version(file, version, error) : parse_rule(file, text, reason, error));
}

bool suppressions_parse(suppression_file *file, const char *bytes, size_t size,
                        suppressions_error *error) {
    error->line = 1;
    for (size_t start = 0; start < size; error->line++) {
        size_t end = start;
        while (end < size && bytes[end] != '\n' && bytes[end] != '\r')
            end++;
        if (memchr(bytes + start, '\0', end - start))
            return refuse(error, "this is UTF-16, or not text. Save the file as UTF-8.");
        char *line = copy_line(bytes + start, end - start);
        *ARRAY_APPEND(file->lines) = line;
        if (!parse_line(file, line, error))
            return false;
        start = end + (end + 1 < size && bytes[end] == '\r' && bytes[end + 1] == '\n' ? 2 : 1);
    }
    return true;
}

void suppressions_clear(suppression_file *file) {
    for (size_t i = 0; i < file->rules.count; i++) {
        free(file->rules.items[i].subject);
        free(file->rules.items[i].reason);
        free(file->rules.items[i].text);
    }
    for (size_t i = 0; i < file->lines.count; i++)
        free(file->lines.items[i]);
    free(file->rules.items);
    free((void *)file->lines.items);
    *file = (suppression_file){0};
}

void suppressions_write(const suppression_file *file, FILE *out) {
    if (!file->has_version)
        fprintf(out, "version %d\n", SUPPRESSIONS_VERSION);
    if (file->lines.count == 0)
        fputs("# gpuleak suppressions: fingerprint|holder|frame SUBJECT [max=SIZE] # REASON\n",
              out);
    for (size_t i = 0; i < file->lines.count; i++)
        fprintf(out, "%s\n", file->lines.items[i]);
}

static bool matches_as_it_is(const suppression *rule, const char *text) {
    SCOPED char *normal = pattern_normalize(text);
    return pattern_matches(rule->subject, normal);
}

// Takes `text`. Its secrets may be hidden already, and hiding them again may hide more.
static bool matches(const suppression *rule, char *text) {
    bool matched = matches_as_it_is(rule, text);
    secrets_hide_in_quotes(text);
    matched = matched || matches_as_it_is(rule, text);
    free(text);
    return matched;
}

static bool names_holder(const suppression *rule, holder_path steps) {
    phrase chain;
    FILE *out = phrase_begin(&chain);
    ARRAY_EACH (step, steps)
        fprintf(out, " %s", step->text);
    return matches(rule, phrase_end(&chain));
}

static bool names_a_frame(const suppression *rule, frame_list frames) {
    ARRAY_EACH (frame, frames) {
        const char *file = frame->file;
        const char *module = frame->module ? frame->module : "";
        const char *function = frame->function;
        long long line = frame->line;
        if ((*file && (matches(rule, memory_format("%s:%lld in %s", file, line, function)) ||
                       matches(rule, memory_format("%s in %s", file, function)))) ||
            matches(rule, memory_format("%s%s%s", module, *module ? " in " : "", function)))
            return true;
    }
    return false;
}

static bool names_identity(const suppression *rule, uint64_t fingerprint, holder_path held_by) {
    if (rule->kind == BY_HOLDER)
        return names_holder(rule, held_by);
    return strcasecmp(rule->subject, fingerprint_format(fingerprint).text) == 0;
}

bool suppression_names(const suppression *rule, const report_finding *finding) {
    if (rule->kind == BY_FRAME)
        return names_a_frame(rule, finding->allocated_at) ||
               names_a_frame(rule, finding->allocated_inside);

    // One holder that may stay is enough, since cutting the others would free nothing.
    ARRAY_EACH (steps, finding->also_held_by)
        if (rule->kind == BY_HOLDER && names_holder(rule, *steps))
            return true;
    ARRAY_EACH (alias, finding->aliases)
        if (names_identity(rule, alias->fingerprint, alias->held_by))
            return true;
    return names_identity(rule, finding->fingerprint, finding->held_by);
}
