// Between two tensors PyTorch runs enough code to push ours out of the processor's nearest caches
// and its branch predictor. So recording costs what it touches: lines, pages and jumps. These keep
// the usual path in one straight piece, and its variables side by side.
#pragma once

#define USUALLY(condition) __builtin_expect(!!(condition), 1)
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define HOT_PATH __attribute__((hot, flatten))
#define RARE_PATH __attribute__((cold, noinline))
#define HOT_DATA __attribute__((section(".data.hot")))
