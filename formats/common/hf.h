/* Hugging Face's configuration and tokenizer files, from wherever their text came. */
#ifndef SPRIG_FORMATS_HF_H
#define SPRIG_FORMATS_HF_H

#include "architecture.h"
#include "json.h"

/* The language model's part of a config.json: its `text_config`, or the whole of a flat one. */
const json_t *hf_text_config(const json_t *config);
/* Chooses the architecture and fills in the file's shape. */
const architecture *hf_read_config(sprig_file *file, const json_t *config);
/* Takes the sampling advice from a generation_config.json. */
bool hf_read_sampling(sprig_file *file, document generation_config);

/* Only `tokenizer` must be present. */
typedef struct hf_tokenizer_files {
    document tokenizer, tokenizer_config, generation_config, chat_template;
    const json_t *config;
} hf_tokenizer_files;

/* Releases the documents, also after an earlier failure. */
bool hf_read_tokenizer(sprig_file *file, const hf_tokenizer_files *files, sprig_vocabulary *out);
/* The part of that which checks a tokenizer.json's steps around the merges, and describes them. */
bool hf_read_pipeline(sprig_file *file, const json_t *tokenizer, sprig_vocabulary *out);

#endif
