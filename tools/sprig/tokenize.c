#include "../common/console.h"
#include "../common/shown.h"
#include "commands.h"
#include "input.h"
#include "session.h"

static sprig_status tokenize_main(arguments *args, sprig_error *err)
{
    session s = {0};
    input in = {0};
    sprig_tokens tokens = {0};
    sprig_status status = input_read(&in, args, NULL, err);
    if (status == SPRIG_OK) status = session_open(&s, args, err);
    if (status == SPRIG_OK) status = session_tokenize(&s, in.name, buffer_view(&in.text), &tokens, err);
    if (status == SPRIG_OK && arguments_find(args, "--json")) {
        status = console_json(json_pack("{so}", "tokens", json_ids(tokens.ids, tokens.count)), err);
    } else if (status == SPRIG_OK) {
        for (uint32_t i = 0; i < tokens.count; i++)
            printf(i ? " %d" : "%d", tokens.ids[i]);
        putchar('\n');
    }
    sprig_tokens_free(&tokens);
    session_close(&s);
    buffer_free(&in.text);
    return status;
}

const command tokenize_command = {
    "tokenize",
    "[MODEL]",
    "Print the token ids of a text",
    "The text is read as it stands, and chat markers become control tokens.\n" MODEL_HELP,
    {prompt_flags, json_flags, config_flags, engine_flags},
    tokenize_main,
};
