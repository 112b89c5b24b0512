/* A fixed window of bytes between one writing thread and one reading thread. */
#pragma once

#include <provgate/base.h>

typedef struct channel channel;

enum channel_end { CHANNEL_READER, CHANNEL_WRITER };

/** Once @watched has waited for the other end for a second in all, its thread calls @on_slow. That
 *  happens at most once, and must not use the channel. */
channel *channel_new(enum channel_end watched, void (*on_slow)(void *data), void *data);
void channel_free(channel *self);

/** Each blocks while the window is full or empty, and fails once the channel is broken. */
struct pvg_sink channel_sink(channel *self);
struct pvg_stream channel_stream(channel *self);

/** The writer is done: the reader gets what is left, then the end. */
void channel_finish(channel *self);
/** Either side gives up. The reader never sees an end after this. */
void channel_break(channel *self);
/** Waits until a read has begun, or a write. False if the channel was closed without one. */
bool channel_await_reader(channel *self);
bool channel_await_writer(channel *self);
