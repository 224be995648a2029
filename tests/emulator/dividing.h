#ifndef EMULATOR_DIVIDING_H
#define EMULATOR_DIVIDING_H

#ifdef __cplusplus
extern "C" {
#endif

/* The kernels' two divisions, on a card whose reciprocal is off by `error` units in the last place. */
float kernel_scale(float largest);
float kernel_factor(float largest, int error);

#ifdef __cplusplus
}
#endif

#endif
