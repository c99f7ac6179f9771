/* The order of a device's work: streams and events, and aids to debugging and profiling it.
 *
 * A device queues work on its current stream, in the order of the calls. Work on different streams
 * may overlap, so where two share a tensor or a program, make one follow an event of the other.
 * The CPU does its work within the call, whatever the stream. */
#ifndef KILN_STREAM_H
#define KILN_STREAM_H

#include <kiln/device.h>

typedef struct kiln_stream kiln_stream;

/* The second takes a cudaStream_t, which stays the caller's and must outlive *out.
 * The caller frees *out with kiln_stream_free(), which waits for its work. */
KILN_API kiln_status kiln_stream_create(kiln_device *device, kiln_stream **out, kiln_error *err);
KILN_API kiln_status kiln_stream_wrap(kiln_device *device, void *cuda_stream, kiln_stream **out,
                                      kiln_error *err);
KILN_API void kiln_stream_free(kiln_stream *stream);

/* Its cudaStream_t, for the caller's own kernels. */
KILN_API void *kiln_stream_handle(const kiln_stream *stream);

/* Makes `stream` current. NULL, or freeing the current stream, goes back to the device's own. */
KILN_API kiln_status kiln_device_use(kiln_device *device, kiln_stream *stream, kiln_error *err);

/* Returns when the current stream has done its work. */
KILN_API kiln_status kiln_device_wait(kiln_device *device, kiln_error *err);

/* A point in a stream. */
typedef struct kiln_event kiln_event;

/* Marks the end of what the current stream has been given. The caller frees *out with
 * kiln_event_free(). */
KILN_API kiln_status kiln_event_record(kiln_device *device, kiln_event **out, kiln_error *err);
KILN_API void kiln_event_free(kiln_event *event);

/* Returns when its stream has got that far. */
KILN_API kiln_status kiln_event_wait(const kiln_event *event, kiln_error *err);

/* Holds back later work on the current stream until then. The event may be any device's. */
KILN_API kiln_status kiln_device_follow(kiln_device *device, const kiln_event *event,
                                        kiln_error *err);

/* Waits for two events of one device, and gives the time that it took from one to the other. */
KILN_API kiln_status kiln_event_milliseconds(const kiln_event *from, const kiln_event *to,
                                             double *out, kiln_error *err);

/* While on, the device waits after each kernel, so that a fault is reported by the call that caused
 * it, with the op, its shape and the kernel. KILN_DEBUG=1 in the environment turns it on. */
KILN_API void kiln_device_debug(kiln_device *device, bool on);

/* A range on the calling thread's timeline in NVIDIA's profilers (NVTX). Ranges nest. */
KILN_API void kiln_range_begin(kiln_device *device, const char *name);
KILN_API void kiln_range_end(kiln_device *device);

#endif
