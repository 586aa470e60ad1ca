#include "util/json.h"

#include "util/memory.h"

cJSON *json_get(const cJSON *object, const char *key) {
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

const char *json_text(const cJSON *object, const char *key) {
    const char *text = cJSON_GetStringValue(json_get(object, key));
    return text ? text : "";
}

int64_t json_as_integer(const cJSON *item, int64_t fallback) {
    if (!cJSON_IsNumber(item) || !(item->valuedouble >= -0x1p53 && item->valuedouble <= 0x1p53))
        return fallback;
    return (int64_t)item->valuedouble;
}

int64_t json_integer(const cJSON *object, const char *key, int64_t fallback) {
    return json_as_integer(json_get(object, key), fallback);
}

bool json_flag(const cJSON *object, const char *key) {
    return cJSON_IsTrue(json_get(object, key));
}

cJSON *json_new_text(const char *text) {
    SCOPED char *valid = memory_copy_valid(text);
    return cJSON_CreateString(valid);
}

void json_set(cJSON *object, const char *key, cJSON *value) {
    if (json_get(object, key))
        cJSON_ReplaceItemInObjectCaseSensitive(object, key, value);
    else
        cJSON_AddItemToObject(object, key, value);
}
