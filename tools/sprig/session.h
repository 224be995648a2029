/* From the shared options to a model on a device, in steps, so that a command pays only for those that it needs. */
#ifndef SPRIG_CLI_SESSION_H
#define SPRIG_CLI_SESSION_H

#include "../common/arguments.h"

#include <limits.h>
#include <sprig/sprig.h>
#include <sprig/text.h>

#define MODEL_HELP                                                                                                     \
    "MODEL is a path, hf:OWNER/REPO[/FILE] or a name from `sprig pull --list`, and is downloaded if need be."

extern const flag config_flags[], engine_flags[], chunk_flags[];

/* Starts zeroed. Steps fill it from the top down, and their errors name the model. */
typedef struct session {
    sprig_config *config;
    sprig_runtime *runtime;
    char path[PATH_MAX]; /* The model's, on this machine. */
    sprig_model *model;
    sprig_tokenizer *tokenizer;
    sprig_template *chat_template;
    sprig_engine *engine;
    bool verbose;
} session;

/* Reads -c FILE, the environment and the flags, in that order. `config` may be changed before the next step. */
sprig_status session_configure(session *s, arguments *args, sprig_error *err);
/* For a command that configures several sessions from the same flags. */
sprig_status session_refuse_piped_pipelines(arguments *args, sprig_error *err);
/* If the flag `name` was given, sets `key` of the pipeline to its value. */
sprig_status session_set_from_flag(session *s, arguments *args, const char *name, const char *key, sprig_error *err);
/* Whether `err` is about a setting that a flag made. Plugins judge theirs only as they start. */
bool session_blames_a_flag(const arguments *args, const sprig_error *err);
sprig_status session_open_runtime(session *s, sprig_error *err);
/* `name` is anything that MODEL may be; NULL takes the configured model, or else the default. */
sprig_status session_open_model(session *s, const char *name, sprig_error *err);
/* The three steps above, with the command's operand as the model. */
sprig_status session_open(session *s, arguments *args, sprig_error *err);

sprig_status session_open_tokenizer(session *s, sprig_error *err);
/* Opens the tokenizer too. */
sprig_status session_open_template(session *s, sprig_error *err);
/* Fills in the size of `limits`. A prompt that is too long is left for the caller to name. */
sprig_status session_open_engine(session *s, sprig_engine_limits limits, sprig_error *err);
/* Safe after any step, failed or not. */
void session_close(session *s);

const sprig_shape *session_shape(const session *s);
/* Text as it stands, with chat markers read as control tokens. `name` is for errors. */
sprig_status session_tokenize(session *s, const char *name, sprig_string text, sprig_tokens *out, sprig_error *err);
/* Steps until the job has finished or Ctrl-C is pressed. */
sprig_status session_finish_job(session *s, sprig_job *job, sprig_error *err);

#endif
