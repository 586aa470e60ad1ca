#include "watch/wandb_params.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <yaml.h>

#include "base/secrets.h"
#include "base/text.h"
#include "util/json.h"
#include "util/memory.h"

enum { LARGEST_FILE = 1 << 20, LONGEST_VALUE = 200, MOST_PARAMETERS = 200, DEEPEST = 6 };

static const char *text_of(const yaml_node_t *node) {
    if (node->type != YAML_SCALAR_NODE)
        return "...";
    secrets_hide((char *)node->data.scalar.value);
    return (char *)node->data.scalar.value;
}

static cJSON *read_value(yaml_document_t *document, const yaml_node_t *node) {
    char shown[LONGEST_VALUE + 1];
    if (node->type == YAML_SEQUENCE_NODE) {
        char items[2 * LONGEST_VALUE] = "[";
        const yaml_node_item_t *first = node->data.sequence.items.start;
        for (const yaml_node_item_t *item = first; item < node->data.sequence.items.top; item++)
            snprintf(strchr(items, 0), sizeof items - 1 - strlen(items), "%s%s",
                     item > first ? ", " : "", text_of(yaml_document_get_node(document, *item)));
        *strchr(items, 0) = ']';
        secrets_hide(items);
        return json_new_text(text_valid(shown, sizeof shown, items));
    }
    text_valid(shown, sizeof shown, node->type == YAML_MAPPING_NODE ? "{}" : text_of(node));
    bool plain =
        node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    // YAML takes 1e5 for text: its numbers with an exponent have a point too.
    bool like_1e5 = strpbrk(shown + strcspn(shown, "0123456789"), "eE") && !strchr(shown, '.');
    cJSON *value = plain && !like_1e5 ? cJSON_ParseWithOpts(shown, NULL, true) : NULL;
    return value ? value : json_new_text(shown);
}

// Depth 0 has the parameters' names, depth 1 the key `value`, and the rest what is in it.
static void read_node(cJSON *params, yaml_document_t *document, const yaml_node_t *node,
                      const char *name, int depth) {
    if (node->type != YAML_MAPPING_NODE ||
        node->data.mapping.pairs.start == node->data.mapping.pairs.top) {
        if (depth > 1)
            json_set(params, name, read_value(document, node));
        return;
    }
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top && depth <= DEEPEST &&
         cJSON_GetArraySize(params) < MOST_PARAMETERS;
         pair++) {
        const char *key = text_of(yaml_document_get_node(document, pair->key));
        SCOPED char *joined =
            memory_format("%s%s%s", name, depth > 1 ? "." : "", depth == 1 ? "" : key);
        char inner[LONGEST_VALUE + 1];
        if (depth == 1 ? strcmp(key, "value") == 0 : !secrets_is_secret_key(key))
            read_node(params, document, yaml_document_get_node(document, pair->value),
                      text_valid(inner, sizeof inner, joined), depth + 1);
    }
}

cJSON *wandb_params_read(const char *path) {
    cJSON *params = cJSON_CreateObject();
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return params;
    SCOPED unsigned char *bytes = memory_new(LARGEST_FILE, 1);
    ssize_t size = read(file, bytes, LARGEST_FILE);
    yaml_parser_t parser;
    yaml_document_t document;
    if (size > 0 && yaml_parser_initialize(&parser)) {
        yaml_parser_set_input_string(&parser, bytes, (size_t)size);
        if (yaml_parser_load(&parser, &document)) {
            if (yaml_document_get_root_node(&document))
                read_node(params, &document, yaml_document_get_root_node(&document), "", 0);
            yaml_document_delete(&document);
        }
        yaml_parser_delete(&parser);
    }
    close(file);
    return params;
}
