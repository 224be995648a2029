/* Words and numbers as people type them, whatever the locale. */
#ifndef SPRIG_CORE_WORDS_H
#define SPRIG_CORE_WORDS_H

#include <sprig/base.h>

/* Ignores case, and takes '-' for '_'. */
bool word_equal(const char *a, const char *b);
/* `words` ends with NULL, and may be NULL. -1 if it is not there. */
int word_index(const char *word, const char *const *words);
void word_lower(char *word);

/* A search for what an unknown word was meant to be. Set `word`, and leave the rest zero. */
typedef struct word_guess {
    const char *word;
    const char *nearest; /* NULL until something has been offered. */
    size_t distance;
    char known[400]; /* All that was offered, joined by commas. */
} word_guess;

void guess_offer(word_guess *guess, const char *candidate);
void guess_offer_all(word_guess *guess, const char *const *words);
/* Whether the nearest word is only a slip of the fingers away. */
bool guess_is_close(const word_guess *guess);
/* Says `WHERE: unknown WHAT "word"`, with the nearest word. */
void guess_explain(const word_guess *guess, const char *where, const char *what, sprig_error *err);

/* Decimal, with an optional K, M or G for powers of 1024. Errors name `where` and `key`. */
sprig_status read_integer(const char *text, const char *where, const char *key, int64_t least, int64_t most,
                          int64_t *value, sprig_error *err);
sprig_status read_real(const char *text, const char *where, const char *key, double least, double most, float *value,
                       sprig_error *err);
sprig_status read_flag(const char *text, const char *where, const char *key, bool *value, sprig_error *err);

#endif
