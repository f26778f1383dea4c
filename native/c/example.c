/* Reads one row of tokens from standard input, as a policy would say them, and prints the chunk.
 *
 *   echo 12 907 33 1 | motionpiece_example tokenizer.json [COLUMN...]
 */
#include <inttypes.h>
#include <motionpiece.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_TOKENS = 65536 };

static void require(int holds) {
  if (holds) return;
  fprintf(stderr, "error: %s\n", motionpiece_error());
  exit(1);
}

int main(int count, char** arguments) {
  motionpiece_tokenizer* tokenizer =
      motionpiece_load(arguments[1], (const char* const*)arguments + 2, count > 2 ? count - 2 : 0);
  require(tokenizer != NULL);
  const int horizon = motionpiece_horizon(tokenizer), width = motionpiece_action_dim(tokenizer);
  const int size = motionpiece_vocab_size(tokenizer);
  uint32_t* mask = malloc((size + 31) / 32 * sizeof *mask);
  double* chunk = malloc(horizon * width * sizeof *chunk);
  static int32_t tokens[MOST_TOKENS];
  size_t length = 0;

  motionpiece_stream* stream = motionpiece_stream_new(tokenizer, MOTIONPIECE_NO_BUDGET);
  require(stream != NULL);
  printf("choices");
  while (length < MOST_TOKENS && scanf("%" SCNd32, &tokens[length]) == 1) {
    /* A policy would take the best of its scores among these choices. */
    int choices = motionpiece_stream_mask(stream, mask);
    for (int token = 0; token < size; ++token) choices += mask[token / 32] >> token % 32 & 1;
    printf(" %d", choices);
    require(motionpiece_stream_push(stream, tokens[length++]) == 0);
  }

  require(motionpiece_stream_finish(tokenizer, stream, chunk) == 0);
  for (int n = 0; n < horizon * width; ++n) printf("%c%.17g", n % width ? ' ' : '\n', chunk[n]);
  printf("\n");

  motionpiece_stream_free(stream);
  motionpiece_free(tokenizer);
  free(mask);
  free(chunk);
  return 0;
}
