#include "cli/stored.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/warn.h"
#include "cli/latest.h"
#include "cli/report.h"
#include "earlier/files.h"
#include "journal/folder.h"
#include "report/json_reader.h"
#include "util/json.h"
#include "util/memory.h"

static sweep_report *parse(const char *text, const char *path) {
    cJSON *json = cJSON_ParseWithOpts(text, NULL, true);
    earlier_upgrade_report(json);
    long long format = json_integer(json, "format", 0);
    sweep_report *report =
        cJSON_IsArray(json_get(json, "findings")) ? report_from_json(json) : NULL;
    if (!json)
        warn_user("the baseline %s is not JSON, or is cut off. Name a report.json or its folder.",
                  path);
    else if (format > REPORT_FORMAT)
        warn_user("the baseline %s is of format %lld, from a newer gpuleak. Upgrade this one.",
                  path, format);
    else if (!report)
        warn_user("the baseline %s is not a gpuleak report, or is damaged. Name a report.json or "
                  "its folder.",
                  path);
    cJSON_Delete(json);
    return report;
}

static sweep_report *read_file(const char *path) {
    FILE *in = fopen(path, "rbe");
    SCOPED char *text = NULL;
    size_t capacity = 0;
    bool is_read = in && getdelim(&text, &capacity, '\0', in) >= 0;
    if (!in || ferror(in))
        warn_user("cannot read the baseline %s: %s", path, strerror(errno));
    else if (!is_read)
        warn_user("the baseline %s is empty", path);
    if (in)
        fclose(in);
    return is_read ? parse(text, path) : NULL;
}

// A finished report is better than its journals: their native frames are named from programs that
// may have been rebuilt since.
static sweep_report *read_folder(const char *folder) {
    journal_set journals;
    if (!journal_set_find(&journals, folder, NULL)) {
        warn_user("cannot read the baseline %s: %s", folder, strerror(errno));
        journal_set_free(&journals);
        return NULL;
    }
    SCOPED char *path = memory_format("%s/report.json", folder);
    bool has_file = access(path, F_OK) == 0;
    sweep_report *report = has_file ? read_file(path) : NULL;
    bool is_stale = report && (report->still_running || strcmp(report->sweep, journals.sweep) != 0);
    if ((is_stale || !has_file) && journals.paths.count > 0) {
        report_free(report);
        SCOPED char *text = report_as_json(&journals);
        report = parse(text, folder);
    } else if (!has_file) {
        warn_user("the baseline %s holds no report.json and no journal", folder);
    }
    journal_set_free(&journals);
    return report;
}

sweep_report *stored_report_read(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        return read_file(path);
    SCOPED char *folder = latest_sweep_folder(path, NULL);
    return read_folder(folder);
}
