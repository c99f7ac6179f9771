/* How Kiln's calls report failure. They never print, exit or abort. */
#ifndef KILN_STATUS_H
#define KILN_STATUS_H

#ifdef __cplusplus
#define KILN_API extern "C" __attribute__((visibility("default")))
#else
#define KILN_API __attribute__((visibility("default")))
#endif

typedef enum kiln_status {
    KILN_OK = 0,
    KILN_INVALID,      /* an argument makes no sense */
    KILN_BAD_FILE,     /* a file is malformed, cut short or does not match another */
    KILN_IO,           /* the system could not read or write a file */
    KILN_UNSUPPORTED,  /* valid, but beyond what Kiln does or past a stated limit */
    KILN_NO_MEMORY,    /* on the host or on the device */
    KILN_NO_DEVICE,    /* the device, its driver or one of its libraries is missing */
    KILN_DEVICE_ERROR, /* a call to the device failed */
    KILN_NOT_FINITE,   /* a result overflowed or training diverged */
    KILN_STOPPED,      /* the caller asked for that, through kiln_device_watch() */
} kiln_status;

/* A failing call writes its cause here. Every call also accepts NULL. */
typedef struct kiln_error {
    char message[1024];
} kiln_error;

/* Receives remarks that are not failures. `message` lasts until the function returns. */
typedef struct kiln_notices {
    void (*receive)(void *context, const char *message);
    void *context;
} kiln_notices;

KILN_API const char *kiln_version(void);

#endif
