/* A pipeline file, and then parts of KEY\nVALUE as --set gives them. No runtime is opened, so nothing is loaded. */
#include "fuzz.h"

#include <unistd.h>

void fuzz_pipeline(sprig_string input)
{
    char path[sizeof tiny.folder + 16];
    (void)snprintf(path, sizeof path, "%s/pipeline.yaml", tiny.folder);
    sprig_string text = next_part(&input);
    FILE *file = fopen(path, "wb");
    EXPECT(file && fwrite(text.data, 1, text.length, file) == text.length && fclose(file) == 0);
    sprig_config *config = sprig_config_new();
    bool loaded = worked(sprig_config_load(config, path, &error));
    EXPECT(unlink(path) == 0 && (loaded || !sprig_config_model(config)));
    accepted_inputs += loaded;

    while (input.length) {
        sprig_string part = next_part(&input), key = exact_copy(next_line(&part), true), value = exact_copy(part, true);
        const char *before = sprig_config_model(config);
        EXPECT(worked(sprig_config_set(config, key.data, value.data, &error)) || sprig_config_model(config) == before);
        free((char *)key.data);
        free((char *)value.data);
    }
    sprig_server_settings server = {.size = sizeof server};
    sprig_config_server(config, &server);
    EXPECT(strlen(server.host) && server.port <= UINT16_MAX && server.parallel);
    sprig_config_close(config);
}
