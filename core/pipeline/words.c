#include "pipeline/words.h"

#include "common.h"
#include "pipeline/arena.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>

#define COMPARED_LETTERS 48

static int lower(int c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static bool same_letter(char a, char b)
{
    return (a == '-' ? '_' : lower(a)) == (b == '-' ? '_' : lower(b));
}

bool word_equal(const char *a, const char *b)
{
    while (*a && same_letter(*a, *b))
        a++, b++;
    return !*a && !*b;
}

int word_index(const char *word, const char *const *words)
{
    for (int i = 0; words && words[i]; i++)
        if (word_equal(word, words[i])) return i;
    return -1;
}

void word_lower(char *word)
{
    for (; *word; word++)
        *word = (char)lower(*word);
}

/* Insertions, deletions, changes and swaps of neighbours count one each. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t rows = strnlen(a, COMPARED_LETTERS), columns = strnlen(b, COMPARED_LETTERS);
    size_t cost[COMPARED_LETTERS + 1][COMPARED_LETTERS + 1] = {{0}};
    for (size_t i = 0; i <= COMPARED_LETTERS; i++)
        cost[i][0] = cost[0][i] = i;
    for (size_t i = 1; i <= rows; i++)
        for (size_t j = 1; j <= columns; j++) {
            size_t best = min_u64(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = min_u64(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                best = min_u64(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    return cost[rows][columns];
}

void guess_offer(word_guess *guess, const char *candidate)
{
    list_append(guess->known, sizeof guess->known, ", ", candidate);
    size_t distance = edit_distance(guess->word, candidate);
    if (guess->nearest && distance >= guess->distance) return;
    guess->nearest = candidate;
    guess->distance = distance;
}

void guess_offer_all(word_guess *guess, const char *const *words)
{
    for (; words && *words; words++)
        guess_offer(guess, *words);
}

bool guess_is_close(const word_guess *guess)
{
    return guess->nearest && guess->distance <= (strlen(guess->nearest) > 4 ? 2U : 1U);
}

void guess_explain(const word_guess *guess, const char *where, const char *what, sprig_error *err)
{
    if (guess_is_close(guess))
        sprig_error_set(err, "%s: unknown %s \"%.80s\"; did you mean \"%s\"?", where, what, guess->word,
                        guess->nearest);
    else if (guess->nearest)
        sprig_error_set(err, "%s: unknown %s \"%.80s\"; the nearest is \"%s\" (known: %s)", where, what, guess->word,
                        guess->nearest, guess->known);
    else
        sprig_error_set(err, "%s: unknown %s \"%.80s\"; there are none to choose from", where, what, guess->word);
}

/* 8,192 and 8.000 are refused, since they mean different numbers in different countries. */
static bool parse_integer(const char *text, int64_t *value)
{
    const char *digits = text + (*text == '-' || *text == '+');
    if (*digits < '0' || *digits > '9') return false;
    char *end = NULL;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (errno) return false;
    if (!strncmp(end, ".0", 2)) end += 2;
    end += strspn(end, " ");
    static const char *const units[] = {"", "k", "m", "g", NULL};
    int unit = word_index(end, units);
    return unit >= 0 && !__builtin_mul_overflow(number, (int64_t)1 << (10 * unit), value);
}

sprig_status read_integer(const char *text, const char *where, const char *key, int64_t least, int64_t most,
                          int64_t *value, sprig_error *err)
{
    int64_t number = 0;
    if (!parse_integer(text, &number) || number < least || number > most)
        return sprig_fail(err, SPRIG_INVALID,
                          "%s: %s must be a whole number from %" PRId64 " to %" PRId64 ", not \"%.80s\"", where, key,
                          least, most, text);
    *value = number;
    return SPRIG_OK;
}

sprig_status read_real(const char *text, const char *where, const char *key, double least, double most, float *value,
                       sprig_error *err)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) return fail_no_memory(err, where);
    locale_t previous = uselocale(plain);
    char *end = NULL;
    double number = strtod(text, &end);
    bool valid = end != text && !*end && !text[strspn(text, "+-.0123456789eE")] && number >= least && number <= most;
    if (valid)
        *value = (float)number;
    else
        sprig_error_set(err, "%s: %s must be a number from %g to %g, not \"%.80s\"%s", where, key, least, most, text,
                        strchr(text, ',') ? "; write decimals with a point" : "");
    uselocale(previous);
    freelocale(plain);
    return valid ? SPRIG_OK : SPRIG_INVALID;
}

sprig_status read_flag(const char *text, const char *where, const char *key, bool *value, sprig_error *err)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
    int index = word_index(text, words);
    if (index < 0)
        return sprig_fail(err, SPRIG_INVALID, "%s: %s must be true or false, not \"%.80s\"", where, key, text);
    *value = index % 2;
    return SPRIG_OK;
}
