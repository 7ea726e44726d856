/* Why a request failed. The names are the wire's error codes; the list only grows at its end. */
#ifndef GANTRY_CODES_H
#define GANTRY_CODES_H

/* X(CONSTANT, name) */
#define GANTRY_CODES(X)                                                                            \
    X(INVALID, invalid)               /* a field, shape or argument is wrong */                    \
    X(UNKNOWN_METHOD, unknown_method) /* this daemon has no such method */                         \
    X(NOT_FOUND, not_found)           /* no such name, handle, kernel, variable or device */       \
    X(EXISTS, exists)                 /* the name is taken */                                      \
    X(DENIED, denied)                 /* this client may not do that */                            \
    X(UNSUPPORTED, unsupported)       /* the device, driver or connection cannot do that */        \
    X(BAD_MODULE, bad_module)         /* the image is damaged, or did not compile or load */       \
    X(LIMIT, limit)                   /* one of the daemon's stated limits was passed */           \
    X(OVER_QUOTA, over_quota)         /* the domain or client has used its share */                \
    X(OUT_OF_MEMORY, out_of_memory)   /* device memory, host memory or descriptors ran out */      \
    X(BUSY, busy)                     /* not now; the same request may succeed later */            \
    X(FAULT, fault)                   /* this request crashed on the device */                     \
    X(MAYBE_FAULT, maybe_fault)       /* it was running, among others, when something crashed */   \
    X(ABORTED, aborted)               /* it was lost to a crash or a stop that it did not cause */ \
    X(TIMEOUT, timeout)               /* it ran past its time limit and was stopped */             \
    X(CANCELLED, cancelled)           /* it was withdrawn */                                       \
    X(SKIPPED, skipped)               /* earlier fire-and-forget work on its stream failed */      \
    X(DRIVER, driver)                 /* the driver refused, for a reason of its own */            \
    X(PROTOCOL, protocol)             /* the bytes were not msgpack-rpc; the connection ends */    \
    X(NO_DAEMON, no_daemon)           /* in a client: nothing listens at the socket */             \
    X(DISCONNECTED, disconnected)     /* the connection has ended, or the daemon is stopping */    \
    X(OTHER, other)                   /* in a client: a code newer than the client */

#define GANTRY_CODE_ENUMERATOR(constant, name) GANTRY_E_##constant,

typedef enum gantry_code {
    GANTRY_OK,
    GANTRY_CODES(GANTRY_CODE_ENUMERATOR)
} gantry_code;

/* Whether a request that failed had any effect on the device. */
typedef enum gantry_ran {
    GANTRY_RAN_NO,
    GANTRY_RAN_MAYBE,
    GANTRY_RAN_YES
} gantry_ran;

#endif
