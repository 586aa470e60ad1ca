#include "advice/frameworks.h"

#include <string.h>

static const framework FRAMEWORKS[] = {
    {
        .folder = "/tensorflow/",
        .too_large = "The work itself needs more memory than there is. Use a smaller batch, input "
                     "or model, mixed precision or tf.recompute_grad.",
        .unheld =
            "No Python object leads to these tensors, so TensorFlow holds them, most often as the "
            "constants of a tf.function's traces. It makes one for each new Python value or shape, "
            "so pass it tensors. Between models, keras.backend.clear_session() empties its cache "
            "of kernels, and also resets Keras's settings",
        .session_file = "/tensorflow/python/client/session.py",
        .unheld_in_session =
            "No Python object leads to these tensors, so a Session holds them. Each operation that "
            "is made stays in its graph, with its constants. Make them once, before the loop, and "
            "feed what varies through a placeholder. Close each Session once its work is done",
    },
};

const framework *framework_of(const char *file) {
    for (size_t i = 0; i < sizeof FRAMEWORKS / sizeof *FRAMEWORKS; i++)
        if (strstr(file, FRAMEWORKS[i].folder))
            return &FRAMEWORKS[i];
    return NULL;
}
