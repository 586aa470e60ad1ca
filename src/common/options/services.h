// What the library asks of the command, as `gpuleak SERVICE SWEEP FOLDER`.
// These are no part of the public interface.
#pragma once

#define SERVICE_WATCH "_watch"                 // Under a bare preload: detach a watcher.
#define SERVICE_CONCLUDE "_conclude"           // The same: the first process is ending.
#define SERVICE_REFRESH "_refresh"             // Bring report.json up to date.
#define SERVICE_PRINT "_print"                 // Print it instead, without what outlived each run.
#define SERVICE_OUT_OF_MEMORY "_out-of-memory" // Refresh, and print the latest failure.
#define SERVICE_WARN "_warn" // The same, and print the early warning if it is due.
