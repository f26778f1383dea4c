/* MotionPiece on the robot: load a tokenizer, mask a policy's tokens, and decode them.
 *
 * A call that fails returns NULL or -1, changes nothing, and leaves its cause in
 * motionpiece_error(). A tokenizer may be shared between threads; a stream may not.
 */
#ifndef MOTIONPIECE_H
#define MOTIONPIECE_H

#include <stddef.h>
#include <stdint.h>

#define MOTIONPIECE_API __attribute__((visibility("default")))
#define MOTIONPIECE_NO_BUDGET (-1)

#ifdef __cplusplus
extern "C" {
#endif

typedef struct motionpiece_tokenizer motionpiece_tokenizer;
typedef struct motionpiece_stream motionpiece_stream;

/* Why this thread's last call failed. The text lasts until its next failure. */
MOTIONPIECE_API const char* motionpiece_error(void);

/* Loads a tokenizer.json. `columns` names the robot's `count` columns in the order of its frames;
 * with a count of 0 they are all the tokenizer's. */
MOTIONPIECE_API motionpiece_tokenizer* motionpiece_load(const char* path,
                                                        const char* const* columns, size_t count);
MOTIONPIECE_API void motionpiece_free(motionpiece_tokenizer* tokenizer);

MOTIONPIECE_API int motionpiece_horizon(const motionpiece_tokenizer* tokenizer);
MOTIONPIECE_API int motionpiece_action_dim(const motionpiece_tokenizer* tokenizer);
MOTIONPIECE_API int motionpiece_vocab_size(const motionpiece_tokenizer* tokenizer);

/* What the file states, to compare with the `fingerprint` that the policy was trained with. */
MOTIONPIECE_API const char* motionpiece_fingerprint(const motionpiece_tokenizer* tokenizer);

/* Writes horizon * action_dim values to `chunk`, frame by frame, and returns 0. An illegal row
 * fails, and so does one of format 3 without its end token. Ids after that token are ignored. */
MOTIONPIECE_API int motionpiece_decode(const motionpiece_tokenizer* tokenizer,
                                       const int32_t* tokens, size_t count, double* chunk);

/* Follows one row, which can always end within `max_tokens`. It may outlive the tokenizer. */
MOTIONPIECE_API motionpiece_stream* motionpiece_stream_new(const motionpiece_tokenizer* tokenizer,
                                                           int max_tokens);
MOTIONPIECE_API void motionpiece_stream_free(motionpiece_stream* stream);

/* Writes (vocab_size + 31) / 32 words, with bit t % 32 of word t / 32 set where token t may come
 * next. Returns 1 if the tokens so far are a whole row, and 0 if not. In format 3 nothing may
 * follow a whole row. */
MOTIONPIECE_API int motionpiece_stream_mask(const motionpiece_stream* stream, uint32_t* words);

/* Adds a token and returns 0. One that is not allowed fails. */
MOTIONPIECE_API int motionpiece_stream_push(motionpiece_stream* stream, int32_t token);

/* Decodes the stream's tokens as motionpiece_decode does, but holds the chunk within the envelope
 * for formats 1 and 2 as well. The stream must be of this tokenizer. */
MOTIONPIECE_API int motionpiece_stream_finish(const motionpiece_tokenizer* tokenizer,
                                              const motionpiece_stream* stream, double* chunk);

#ifdef __cplusplus
}
#endif
#endif
