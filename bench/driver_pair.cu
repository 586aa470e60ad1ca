// A worker for turns.py that allocates and frees through the CUDA runtime: stream-ordered for the
// workload "async", and with cudaMalloc for any other.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda_runtime.h>
#include <unistd.h>

static void check(cudaError_t result) {
    if (result != cudaSuccess) {
        std::fprintf(stderr, "%s\n", cudaGetErrorString(result));
        std::exit(1);
    }
}

static double seconds_per_pair(bool ordered) {
    const int pairs = ordered ? 5000 : 1000;
    auto began = std::chrono::steady_clock::now();
    for (int i = 0; i < pairs; i++) {
        void *block = nullptr;
        check(ordered ? cudaMallocAsync(&block, 1024, nullptr) : cudaMalloc(&block, 1024));
        check(ordered ? cudaFreeAsync(block, nullptr) : cudaFree(block));
    }
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count() / pairs;
}

int main() {
    // These keep the driver from returning its pages, which would drown all else.
    void *anchors[2];
    check(cudaMalloc(&anchors[0], 1024));
    check(cudaMallocAsync(&anchors[1], 1024, nullptr));
    std::printf("ready %d\n", getpid());
    for (char line[32]; std::fflush(stdout) == 0 && std::fgets(line, sizeof line, stdin);)
        std::printf("seconds %g\n", seconds_per_pair(std::strcmp(line, "async\n") == 0));
    check(cudaFree(anchors[0]));
    check(cudaFreeAsync(anchors[1], nullptr));
    return 0;
}
