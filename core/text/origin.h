/* Who wrote a byte of a prompt, which decides the added tokens that it may be part of. */
#ifndef SPRIG_TEXT_ORIGIN_H
#define SPRIG_TEXT_ORIGIN_H

/* From the most trusted to the least. */
enum {
    ORIGIN_TEMPLATE, /* Any added token. */
    ORIGIN_MODEL,    /* An earlier reply: tags such as <think>, but no control token. */
    ORIGIN_OUTSIDE,  /* None. */
};

#endif
