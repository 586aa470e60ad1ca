#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool text_has_any(const char *text, const char *const *parts, bool at_start) {
    while (*parts && !(at_start ? !strncmp(text, *parts, strlen(*parts)) : !!strstr(text, *parts)))
        parts++;
    return *parts;
}

int64_t text_number_after(const char *text, const char *label, int64_t otherwise) {
    const char *found = strstr(text, label);
    return found ? strtoll(found + strlen(label), NULL, 10) : otherwise;
}

size_t text_decode(const char *text, uint32_t *character) {
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80) {
        *character = bytes[0];
        return 1;
    }
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return 0;
    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *character = value;
    return length;
}

static bool steers_a_terminal(uint32_t c) {
    return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069);
}

static char *copy_escaped(char *out, size_t capacity, const char *text, bool escape_controls) {
    size_t used = 0;
    while (*text) {
        uint32_t character = 0;
        size_t length = text_decode(text, &character);
        char escape[16] = "";
        if (length == 0) {
            snprintf(escape, sizeof escape, "\\x%02x", (unsigned char)*text);
            length = 1;
        } else if (escape_controls && character == '\n') {
            snprintf(escape, sizeof escape, "\\n");
        } else if (escape_controls && steers_a_terminal(character)) {
            snprintf(escape, sizeof escape, character < 0x80 ? "\\x%02x" : "\\u%04x", character);
        }
        size_t size = *escape ? strlen(escape) : length;
        if (used + size >= capacity)
            break;
        memcpy(out + used, *escape ? escape : text, size);
        used += size;
        text += length;
    }
    out[used] = '\0';
    return out;
}

char *text_valid(char *out, size_t capacity, const char *text) {
    return copy_escaped(out, capacity, text, false);
}

char *text_printable(char *out, size_t capacity, const char *text) {
    return copy_escaped(out, capacity, text, true);
}

char *text_file_name(char *out, size_t capacity, const char *text) {
    size_t used = 0;
    for (; *text && used + 1 < capacity; text++) {
        char c = *text;
        bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
                     (c == '-' && used > 0);
        out[used++] = (char)(plain ? c : '_');
    }
    out[used] = '\0';
    return out;
}
