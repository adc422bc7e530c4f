/* Compiling a module for a device, running it, and reading what it cost. */
#ifndef IPUSIM_SESSION_H
#define IPUSIM_SESSION_H

#include <ipusim/graph.h>
#include <ipusim/target.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ipu_options ipu_options;
typedef struct ipu_session ipu_session; /* use from one thread at a time */
typedef struct ipu_profile ipu_profile;

typedef struct ipu_option_info {
    const char *name;
    const char *argument; /* such as "N"; NULL for a switch, which is "true" or "false" */
    const char *default_value;
    const char *variable; /* in the environment, which changes the default; may be NULL */
    const char *help;
} ipu_option_info;

IPU_API const ipu_option_info *ipu_option_at(size_t index); /* NULL past the last one */

/* The defaults, as changed by the IPUSIM_* environment variables. The caller owns *out_options. */
IPU_API ipu_status *ipu_options_create(ipu_options **out_options);
IPU_API void ipu_options_destroy(ipu_options *options); /* accepts NULL */
/* Names and values are those of the command's flags, such as "ipus", "4" or "half", "true". */
IPU_API ipu_status *ipu_options_set(ipu_options *options, const char *name, const char *value);
/* Valid until destroy. NULL if there is no such option. */
IPU_API const char *ipu_options_get(const ipu_options *options, const char *name);
/* iterations x replicas / instances: how many times a run executes the main graph in this process. */
IPU_API int64_t ipu_options_batches(const ipu_options *options);
IPU_API int64_t ipu_options_tiles(const ipu_options *options); /* on each IPU of the target */
IPU_API int64_t ipu_options_clock_hz(const ipu_options *options);
/* Lists in profiles a front end's setting that would matter on hardware, but has no effect here. */
IPU_API ipu_status *ipu_options_note_unmodelled(ipu_options *options, const char *setting);

/* Devices, by index. These return NULL past the last one. */
IPU_API const char *ipu_device_name(size_t index);
IPU_API const char *ipu_device_description(size_t index);
IPU_API ipu_status *ipu_device_check(size_t index); /* NULL if it can be used, or else why not */

/* Compiles and loads. NULL options are the defaults. The session needs neither argument afterwards.
 * The caller owns *out_session, which is NULL on failure. */
IPU_API ipu_status *ipu_session_create(const ipu_module *module, const ipu_options *options,
                                       ipu_session **out_session);
IPU_API void ipu_session_destroy(ipu_session *session); /* accepts NULL */

/* Copies a row-major array for an input stream, converting its dtype where no meaning is lost. It holds one
 * item, which is reused, or all that a run takes: stacked on a new first axis, or joined along the first. */
IPU_API ipu_status *ipu_session_set_input(ipu_session *session, const char *stream, ipu_dtype dtype, int rank,
                                          const int64_t *dims, const void *data);

/* `progress` may be NULL. */
IPU_API ipu_status *ipu_session_run(ipu_session *session, ipu_progress_fn progress, void *context);

/* From now on, stochastic rounding depends on this and on the option `seed`, but not on earlier runs. */
IPU_API void ipu_session_seed_rounding(ipu_session *session, uint64_t seed);

/* What the last run wrote to an output stream, in the dtype that the model declares. Several items are
 * stacked on a new first axis. *out_dims and *out_data are valid until the next run or destroy. */
IPU_API ipu_status *ipu_session_output(ipu_session *session, const char *stream, ipu_dtype *out_dtype,
                                       int *out_rank, const int64_t **out_dims, const void **out_data);

/* The whole of a variable or a remote buffer, by name, in the dtype that it was declared with.
 * Writing reaches every replica of this instance. Of several instances, all must read the same replica
 * together. */
IPU_API ipu_status *ipu_session_write(ipu_session *session, const char *name, const void *data,
                                      size_t size_bytes);
IPU_API ipu_status *ipu_session_read(ipu_session *session, const char *name, int replica, void *out_data,
                                     size_t size_bytes);

typedef struct ipu_stream_info {
    const char *name;
    bool is_output;
    ipu_dtype dtype;               /* on the device */
    int64_t item_bytes, run_items; /* the most that a run moves, over all replicas */
    int64_t reserved[4];           /* room for later members, since the caller allocates it */
} ipu_stream_info;

/* False past the last stream. The name is valid until destroy. */
IPU_API bool ipu_session_stream_at(const ipu_session *session, size_t index, ipu_stream_info *out_info);

/* Lets runs use the caller's own array of `items` items, in the stream's dtype on the device, until the
 * stream is bound or set again. A replica's nth transfer uses item n * replicas + replica, and wraps at the
 * end. An output has as many items for each replica. A NULL array of 0 items undoes the binding. */
IPU_API ipu_status *ipu_session_bind_stream(ipu_session *session, const char *stream, bool is_output,
                                            void *data, int64_t items);
/* Called on the running caller's thread, in program order, for each item that a replica moves. It fills an
 * input's item or reads an output's. Returning false cancels the run. */
typedef bool (*ipu_stream_fn)(void *context, int replica, void *item);
IPU_API ipu_status *ipu_session_bind_callback(ipu_session *session, const char *stream, bool is_output,
                                              ipu_stream_fn callback, void *context);
/* Runs write two numbers for each of the stream's first `items` items: the modelled seconds from the start of
 * the run to the start of its transfer, and to the end. `seconds` is borrowed until the next call, or NULL.
 */
IPU_API ipu_status *ipu_session_time_stream(ipu_session *session, const char *stream, bool is_output,
                                            double *seconds, int64_t items);

/* Gives a variable (`entry` is -1), or one entry of a remote buffer, a home in the caller's memory, which
 * must outlive the session. The memory is a row of pieces of that size, and replica r has piece number
 * pieces[r], or 0 if `pieces` is NULL. Upload it before a run. Remote entries are used where they lie, such
 * as in a mapped file. Only replicas that could overwrite one another's piece, or one that is not `writable`,
 * get a copy. */
IPU_API ipu_status *ipu_session_attach(ipu_session *session, const char *name, int64_t entry, void *data,
                                       size_t size_bytes, const int32_t *pieces, bool writable);
/* Brings the device up to date from the attached memory, or that from the first replica with each piece.
 * A NULL `name` means all that is attached, or for a download, all of it that is writable.
 * Of several instances, all must download together unless each has every piece on a replica of its own. */
IPU_API ipu_status *ipu_session_upload(ipu_session *session, const char *name, int64_t entry);
IPU_API ipu_status *ipu_session_download(ipu_session *session, const char *name, int64_t entry);

/* The last run's cycles (0 unless it finished) and the program's memory. The caller owns *out_profile. */
IPU_API ipu_status *ipu_session_profile(const ipu_session *session, ipu_profile **out_profile);
/* Runs write into the option `profile`'s folder at most once a second. This, or destroying, writes the last.
 */
IPU_API ipu_status *ipu_session_flush_profile(ipu_session *session);
/* Writes the profile into any folder, now. docs/profiles.md describes its files. */
IPU_API ipu_status *ipu_session_save_profile(const ipu_session *session, const char *folder);
/* What the saved profile calls the next run. */
IPU_API ipu_status *ipu_session_name_run(ipu_session *session, const char *name);
/* For people: the simulated time and the wall time of its runs so far. *out_text is valid until the next
 * call, or destroy. */
IPU_API ipu_status *ipu_session_describe_times(ipu_session *session, const char **out_text);
/* Likewise: what the options `check-numerics` and `check-against` have seen so far. Empty without them. */
IPU_API ipu_status *ipu_session_describe_checks(ipu_session *session, const char **out_text);
/* The profile that a run would give, without any tensor data. It succeeds even if the program does not fit.
 */
IPU_API ipu_status *ipu_estimate(const ipu_module *module, const ipu_options *options,
                                 ipu_profile **out_profile);
IPU_API void ipu_profile_destroy(ipu_profile *profile); /* accepts NULL */

IPU_API int64_t ipu_profile_cycles(const ipu_profile *profile); /* 0 on a device that counts none */
/* NULL if every tile fits, or else the IPU_DOES_NOT_FIT error that explains it. */
IPU_API ipu_status *ipu_profile_check_fits(const ipu_profile *profile);
/* NULL, or an IPU_OVER_BUDGET error. Nothing else enforces the options `max-cycles` and `max-tile-bytes`. */
IPU_API ipu_status *ipu_profile_check_budget(const ipu_profile *profile, const ipu_options *options);
/* For people, and for programs. Both are valid until destroy. */
IPU_API const char *ipu_profile_summary(const ipu_profile *profile);
IPU_API const char *ipu_profile_json(const ipu_profile *profile);

#ifdef __cplusplus
}
#endif
#endif
