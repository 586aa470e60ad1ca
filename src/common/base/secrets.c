#include "base/secrets.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"

enum { LONGEST_KEY = 500, LONGER_THAN_A_WORD = 16 };
// The shortest that is taken for a secret.
enum { SHORTEST_VARIABLE = 8, SHORTEST_PREFIXED = 20, SHORTEST_RANDOM = 28, SHORTEST_HEX = 40 };
enum { SHORTEST_PIN = 4 };
// What reads as a name or a number.
enum { ANY_WORD = 6, LONGEST_NUMBER = 10, MOST_DIGITS = 4, LONGEST_ACRONYM = 4 };
enum { SHORTEST_PART = 3, LONGEST_PART = 20, MOST_SHORT_PARTS = 2 };

// Not ctype.h, whose answers depend on the program's locale.
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define NAME_IN_CODE LOWER UPPER DIGITS "_"
#define NAME NAME_IN_CODE "-"

static bool is_in(const char *set, char c) {
    return c && strchr(set, c);
}

// A model's tokens are told from credentials by the word that follows, or by leading the name.
static bool names_a_token(const char *words) {
    for (const char *at = words; (at = strstr(at, "token_"));) {
        bool leads = at == words + 1;
        at += strlen("token_");
        if (leads ? TEXT_STARTS(at, "$", "value", "read", "write", "str", "prod", "dev")
                  : !TEXT_STARTS(at, "id", "index", "type", "len", "limit", "count", "budget",
                                 "size", "dim", "emb", "weight", "drop", "prob", "loss", "level",
                                 "rat", "mask", "pool", "per_", "logit", "acc_", "accuracy"))
            return true;
    }
    return false;
}

typedef enum {
    NAME_OTHER,
    NAME_AMBIGUOUS, // A credential's in settings, but in code mostly a dictionary's or a model's.
    NAME_CREDENTIAL,
} name_kind;

static name_kind kind_of_name(const char *name, size_t length) {
    char words[2 * LONGEST_KEY + 4]; // "myApiKey" and "my-api-key" become "_my_api_key_$".
    *words = '_';
    char *end = words + 1;
    for (size_t i = 0; i < length && i < LONGEST_KEY; i++) {
        if (i > 0 && is_in(name[i] <= '9' ? LOWER UPPER : LOWER, name[i - 1]) &&
            is_in(UPPER DIGITS, name[i]))
            *end++ = '_';
        if (is_in(LOWER UPPER DIGITS, name[i]))
            *end++ = (char)(name[i] | ('a' - 'A'));
        else if (end[-1] != '_')
            *end++ = '_';
    }
    memcpy(end - (end[-1] == '_'), "_$", sizeof "_$");
    if (TEXT_HAS(words, "secret", "passw", "passphrase", "credential", "apikey", "accesskey",
                 "accountkey", "privatekey", "authkey", "licensekey", "api_key", "access_key",
                 "private_key", "pwd", "pswd", "passcode", "_pw_", "_auth_", "_oauth",
                 "authenticat", "_login_", "_creds_", "_authorization_", "_dsn_", "_cookie",
                 "_bearer_", "_webhook_", "_jwt_"))
        return NAME_CREDENTIAL;
    if (names_a_token(words))
        return TEXT_HAS(words, "_next_", "_last_", "_new_", "_per_", "_pad_", "_bos_", "_eos_",
                        "_cls", "_class_", "_first_", "_sep_", "_unk_", "_mask_")
                   ? NAME_AMBIGUOUS
                   : NAME_CREDENTIAL;
    if (TEXT_HAS(words, "_pass_") ||
        (TEXT_HAS(words, "pass_") && !TEXT_HAS(words, "bypass", "compass", "surpass", "lowpass",
                                               "highpass", "bandpass", "multipass")))
        return strcmp(words, "_pass_$") == 0 || TEXT_HAS(words, "forward", "backward")
                   ? NAME_AMBIGUOUS
                   : NAME_CREDENTIAL;
    bool is_numbered =
        TEXT_STARTS(words, "_token_") && strpbrk(words + strlen("_token_"), LOWER) == NULL;
    return is_numbered || TEXT_HAS(words, "_key_", "_signature_$", "_sig_$") ? NAME_AMBIGUOUS
                                                                             : NAME_OTHER;
}

static bool is_secret_name(const char *name, size_t length) {
    return kind_of_name(name, length) != NAME_OTHER;
}

bool secrets_is_secret_key(const char *key) {
    return is_secret_name(key, strlen(key));
}

// The part of a text that is being searched. `end` follows what is cut out.
typedef struct {
    char *start;
    char *end;
    bool found;
} span;

static size_t length_of(const span *text, const char *at, size_t length) {
    return length < (size_t)(text->end - at) ? length : (size_t)(text->end - at);
}

static void hide(span *text, char *at, size_t length) {
    length = length_of(text, at, length);
    size_t dots = length < 3 ? length : 3;
    text->found |= length > dots || strspn(at, ".") < length;
    memset(at, '.', dots);
    memmove(at + dots, at + length, strlen(at + length) + 1);
    text->end -= length - dots;
}

static void hide_variables(span *text) {
    for (char **entry = environ; entry && *entry; entry++) {
        const char *value = strchrnul(*entry, '=');
        size_t length = *value ? strlen(++value) : 0;
        // PWD and SSH_AUTH_SOCK have secret names, and hold paths.
        if (length < SHORTEST_VARIABLE || *value == '/')
            continue;
        for (char *at = text->start; (at = memmem(at, (size_t)(text->end - at), value, length)) &&
                                     is_secret_name(*entry, (size_t)(value - *entry));
             at += 3)
            hide(text, at, length);
    }
}

// Random text changes between digits, capitals and small letters far more often than a name does.
static bool is_random(const char *word, size_t length) {
    size_t changes = 0;
    int classes = 0;
    for (size_t i = 0, before = 0; i < length; i++) {
        size_t now = is_in(LOWER, word[i]) ? 1 : is_in(UPPER, word[i]) ? 2 : 4;
        changes += now != before && !(before == 2 && now == 1); // Not within "Word".
        classes |= (int)(before = now);
    }
    return length >= SHORTEST_RANDOM && classes == 7 && changes * 3 >= length;
}

// A word is letters, digits, '_' and '-'. Returns where a token starts in it, or NULL.
static char *find_token(const span *text, char *word, size_t length) {
    // wandb's keys are 40 hex digits. So are commits, but those mostly stand in paths.
    if (length >= SHORTEST_HEX && strspn(word, DIGITS "abcdef") >= length)
        return word == text->start || !is_in("/@", word[-1]) ? word : NULL;
    char *prefix = NULL;
    for (char *at = word; at < word + length; at++) {
        size_t part = length_of(text, at, strspn(at, LOWER UPPER DIGITS));
        if (!prefix && word + length - at >= SHORTEST_PREFIXED &&
            TEXT_STARTS(at, "hf_", "sk-", "sk_", "ghp_", "gho_", "ghs_", "ghu_", "github_pat_",
                        "glpat-", "xoxb-", "xoxp-", "AKIA", "ASIA", "AIza", "eyJ", "wandb_v1_",
                        "nvapi-", "pypi-", "gsk_", "dapi"))
            prefix = at;
        if (is_random(at, part) || (prefix && part >= LONGER_THAN_A_WORD))
            return prefix ? prefix : word;
        at += part;
    }
    return NULL;
}

// The length of a quoted text, without its quotes.
static size_t quoted_length(const char *quote) {
    const char *at = quote + 1;
    while (*at && *at != *quote && *at != '\n')
        at += *at == '\\' && at[1] ? 2 : 1;
    return (size_t)(at - quote - 1);
}

// Where the value starts that the name is given, or NULL.
static char *value_after(char *name, size_t length) {
    char *at = name + length;
    at += *name == '-' && *at == ','; // A list of arguments.
    if (*at == ' ' && (*name == '-' ? at[1] != '-' : TEXT_STARTS(name, "Bearer ", "bearer ")))
        return at + 1;
    at += strspn(at, "\"' ");
    if (!is_in("=:", *at) || (*at == ':' && is_in(":/", at[1])))
        return NULL;
    at += 1 + strspn(at + 1, " ");
    return TEXT_STARTS(at, "Bearer ", "Basic ", "Token ", "token ") ? strchr(at, ' ') + 1 : at;
}

// As in a run named "pass=2,lr=0.1".
static bool is_small_number(const char *value) {
    size_t digits = strspn(value, DIGITS);
    return digits > 0 && digits <= 3 && (!value[digits] || is_in(" ,_)]", value[digits]));
}

// Of a URL, after its "://". A password may have a slash, and is told from a port by its letters.
static size_t authority_length(const char *at) {
    size_t length = strcspn(at, "/ \t\n");
    const char *colon = memchr(at, ':', length);
    bool is_cut = colon && *at != '[' && !memchr(at, '@', length) &&
                  colon + 1 + strspn(colon + 1, DIGITS) < at + length;
    return is_cut ? strcspn(at, " \t\n") : length;
}

static void hide_in_span(span *text) {
    hide_variables(text);
    for (char *at = text->start; at < text->end;) {
        size_t length = length_of(text, at, strspn(at, NAME));
        char *value = length ? value_after(at, length) : NULL;
        char *token = find_token(text, at, length);
        if (strncmp(at, "://", 3) == 0 && at + 3 < text->end) {
            at += 3;
            char *host = memrchr(at, '@', length_of(text, at, authority_length(at)));
            if (host)
                hide(text, at, (size_t)(host - at));
        } else if (token) {
            hide(text, token, strspn(token, TEXT_STARTS(token, "eyJ") ? NAME "." : NAME));
        } else if (value && value < text->end && !is_small_number(value) &&
                   is_secret_name(at, length)) {
            bool quoted = is_in("\"'", *value);
            hide(text, value + quoted,
                 quoted ? quoted_length(value) : strcspn(value, " \t\n&;\"']"));
            at = value;
        } else {
            at += length ? length : 1;
        }
    }
}

bool secrets_hide(char *text) {
    span all = {text, strchr(text, '\0'), false};
    hide_in_span(&all);
    return all.found;
}

// In prose, an apostrophe follows a word.
static bool opens_quote(const char *text, const char *at) {
    const char *start = at; // With a prefix such as the b of b'…'.
    while (start > text && at - start < 2 && is_in("bfru", start[-1]))
        start--;
    return is_in("\"'", *at) && (start == text || !is_in(LOWER UPPER DIGITS, start[-1]));
}

bool secrets_hide_in_quotes(char *text) {
    bool found = false;
    for (char *at = text; *at; at++) {
        if (*at == '.') { // An attribute may be named by data, as a ModuleDict's are.
            span name = {at + 1, at + 1 + strspn(at + 1, NAME), false};
            if (find_token(&name, name.start, (size_t)(name.end - name.start)))
                hide(&name, name.start, SIZE_MAX);
            found |= name.found;
        } else if (opens_quote(text, at)) {
            span inside = {at + 1, at + 1 + quoted_length(at), false};
            hide_in_span(&inside);
            found |= inside.found;
            at = inside.end - !*inside.end;
        }
    }
    return found;
}

// As "resnet152", "MSELoss" and "IMAGENET1K" do: its runs of letters are long enough to be words.
// An acronym that runs into a word counts as a short one.
static bool reads_as_name(const char *word, size_t length) {
    if (length <= ANY_WORD || strspn(word, DIGITS) >= length)
        return length <= LONGEST_NUMBER;
    bool is_mixed = strspn(word, UPPER DIGITS) < length;
    size_t letters = 0;
    size_t parts = 0;
    size_t short_parts = 0;
    for (const char *at = word; at < word + length;) {
        size_t capitals = strspn(at, UPPER);
        size_t part = capitals + strspn(at + capitals, LOWER);
        size_t digits = strspn(at + part, DIGITS);
        // The last capital may begin the next word.
        if (part > LONGEST_PART || digits > MOST_DIGITS ||
            (is_mixed && capitals > LONGEST_ACRONYM + 1))
            return false;
        letters += part;
        parts += part > 0;
        short_parts += (part > 0 && part < SHORTEST_PART) || (capitals > 1 && part > capitals);
        at += part + digits;
    }
    return letters >= SHORTEST_PART * parts && short_parts <= MOST_SHORT_PARTS;
}

// Whether any word of a piece, made of these characters, is of this sort.
static bool has_word(piece text, const char *characters, bool (*is_such)(const char *, size_t)) {
    for (const char *at = text.start; at < text.end;) {
        size_t length = strspn(at, characters);
        if (length && is_such(at, length))
            return true;
        at += length ? length : *at == '\\' && is_in("nrt", at[1]) ? 2 : 1;
    }
    return false;
}

static bool is_unreadable(const char *word, size_t length) {
    return !reads_as_name(word, length);
}

// As "Summer2024" and "horse-battery" are. A dictionary's keys are mostly short, or plain words.
static bool is_like_password(const char *word, size_t length) {
    return length > ANY_WORD && 1 + strspn(word + 1, LOWER) < length;
}

static bool is_credential(const char *word, size_t length) {
    return kind_of_name(word, length) == NAME_CREDENTIAL;
}

// A comment is prose, where "token" means nothing, unless it has a string, as disused code does.
static name_kind kind_named_by(piece text) {
    bool counts = text.kind != PIECE_COMMENT;
    for (const char *at = text.start; !counts && at < text.end; at++)
        counts = opens_quote(text.start, at);
    const char *characters = text.kind == PIECE_CODE ? NAME_IN_CODE : NAME;
    if (!counts || !has_word(text, characters, is_secret_name))
        return NAME_OTHER;
    // On its own, and not Python's keyword, it is no pass of a model.
    bool is_pass = (size_t)(text.end - text.start) == strlen("pass") &&
                   TEXT_STARTS(text.start, "PASS", text.kind == PIECE_CODE ? "Pass" : "pass");
    return is_pass || has_word(text, characters, is_credential) ? NAME_CREDENTIAL : NAME_AMBIGUOUS;
}

// A token that is a number is a model's.
static bool names_a_password(piece text) {
    size_t length = (size_t)(text.end - text.start);
    return is_credential(text.start, length) && !memmem(text.start, length, "oken", 4) &&
           !memmem(text.start, length, "OKEN", 4);
}

static bool is_withheld(piece text, name_kind named) {
    return named == NAME_CREDENTIAL || has_word(text, LOWER UPPER DIGITS, is_unreadable) ||
           (named == NAME_AMBIGUOUS && text.kind == PIECE_STRING &&
            has_word(text, LOWER UPPER DIGITS "-!@#$%^&*+?~", is_like_password));
}

// Line by line, so that none is lost. Returns how much shorter the text has become.
static size_t hide_piece(piece text, bool is_whole, bool *found) {
    const char *old_end = text.end;
    for (char *at = text.start; at < text.end; at++) {
        if (is_in(" \t\r\n", *at))
            continue;
        char *end = at;
        while (end < text.end && !is_in("\r\n", *end))
            end++;
        span line = {at, end, false};
        if (is_whole)
            hide(&line, at, (size_t)(end - at) - (*end && end < text.end && end[-1] == '\\'));
        else
            hide_in_span(&line);
        *found |= line.found;
        text.end -= end - line.end;
        at = line.end;
    }
    return (size_t)(old_end - text.end);
}

static bool hide_in_statement(char *code, language written_in) {
    if (!strpbrk(code, "\"'#/" DIGITS))
        return false;
    name_kind named = NAME_OTHER;
    for (piece each = {.next = code}; *each.next && named != NAME_CREDENTIAL;) {
        each = literals_piece_at(each.next, written_in);
        name_kind kind = kind_named_by(each);
        named = kind > named ? kind : named;
    }
    bool found = false;
    bool follows_password = false;
    for (piece each = {.next = code}; *each.next;) {
        each = literals_piece_at(each.next, written_in);
        bool is_pin = follows_password && strspn(each.start, DIGITS) >= SHORTEST_PIN;
        if (each.kind != PIECE_CODE || !is_in(" =:", *each.start))
            follows_password = named == NAME_CREDENTIAL && names_a_password(each);
        if (each.kind != PIECE_CODE || is_pin)
            each.next -= hide_piece(each, is_withheld(each, named), &found);
    }
    return found;
}

bool secrets_hide_in_code(char *code, language written_in) {
    bool found = false;
    char *out = code;
    while (*code) { // Each statement is cut off from the rest, which would otherwise be moved too.
        char *end = literals_statement_end(code, written_in);
        char following = *end;
        *end = '\0';
        found |= hide_in_statement(code, written_in);
        size_t length = strlen(code);
        memmove(out, code, length);
        out += length;
        *(code = end) = following;
    }
    *out = '\0';
    return found;
}
