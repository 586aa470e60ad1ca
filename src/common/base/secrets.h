// Keeps credentials out of journals and reports. Nothing here uses the heap.
#pragma once

#include <stdbool.h>

#include "base/literals.h"

// Whether a parameter, an option or a variable of this name is likely to hold a credential.
bool secrets_is_secret_key(const char *key);

// Each of these puts dots in the place of a credential, so the text never grows, and returns
// whether it found one. Doing it twice changes nothing more. Cut a text to length only afterwards.
//
// A credential is the user and password of a URL, what follows a secret key (`token=`, `--token`,
// `Bearer`), a word that is shaped as tokens are, or the value of a secret environment variable.
bool secrets_hide(char *text);

// For holders' paths and for advice, where only what is in quotes, or an attribute, can be data.
bool secrets_hide_in_quotes(char *text);

// For whole statements of source code, which keep their lines. Where a string or a comment stands
// in its statement makes no difference. It is shown only if
//
// 1. the statement has no word for a credential, such as `password` or "HF_TOKEN",
// 2. each of its own words reads as a name or a number, which keys and tokens do not, and
// 3. it is not like a password, if the statement has a word that may mean one, such as `key`.
bool secrets_hide_in_code(char *code, language written_in);
