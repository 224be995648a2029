#include "catalog.h"

#include <stddef.h>
#include <string.h>
#include <strings.h>

/* The repository, and the file in it. */
#define BONSAI(size, packing) "prism-ml/Ternary-Bonsai-2-" size "-gguf", "Ternary-Bonsai-2-" size "-" packing ".gguf"
#define BONSAI_2_5(packing) "prism-ml/Ternary-Bonsai-2.5-27B-GGUF", "Ternary-Bonsai-2.5-27B-" packing ".gguf"

const catalog_entry catalog[] = {
    {"bonsai2-2b-ptq1_0", NULL, BONSAI("2B", "PTQ1_0"), 429183456,
     "36061ad406df8a4903a6db005be350c50fabfaf717f9ef0acf4b76adcd9929fa"},
    {"bonsai2-2b-pq2_0", "bonsai2-2b", BONSAI("2B", "PQ2_0"), 517312992,
     "d5f01a4ecaf49239653308ee732ad1a0c5f802c0ddb997549fc7b694c8b45928"},
    {"bonsai2-2b-q2_0", NULL, BONSAI("2B", "Q2_0"), 546689504, NULL},
    {"bonsai2-4b-ptq1_0", NULL, BONSAI("4B", "PTQ1_0"), 949549920,
     "56711263ec9a9ffeaa74a3a0e58dece8127cf9268404746c721113ca76994d60"},
    {"bonsai2-4b-pq2_0", NULL, BONSAI("4B", "PQ2_0"), 1146465120,
     "d406b1e912c0d2a4c124ad10bf38a76ae662fdc4d24b176451403dc7b7f30409"},
    {"bonsai2-4b-q2_0", NULL, BONSAI("4B", "Q2_0"), 1212103520,
     "64a5183b44921bdb5ac4a6f5f92007821d6ebe5c66997d3c147fd214ab9433d4"},
    {"bonsai2-4b-pq2_0-mtp", "bonsai2-4b", BONSAI("4B", "PQ2_0-MTP-Q8_0"), 1274642176,
     "0acf517de1dc3d85c403a60df6b8b07a4878ac174f368d4390be98406a4d6c0d"},
    {"bonsai2-9b-ptq1_0", NULL, BONSAI("9B", "PTQ1_0"), 1997486976,
     "3561df7ac7d26a71ffa991ac2db740b10841c3a350aa2676ccd3ff5d428b4e8b"},
    {"bonsai2-9b-pq2_0", NULL, BONSAI("9B", "PQ2_0"), 2416851840,
     "7a89ab48f5038c704480f60781f9b8d4035351f5f6beb7d11fad80001fde23f9"},
    {"bonsai2-9b-pq2_0-mtp", "bonsai2-9b", BONSAI("9B", "PQ2_0-MTP-Q8_0"), 2675410720,
     "c79fcdfaf6b7bf47089b50dadcfd11f9ce7d3e96adf3bbefde7912e5ef69e22b"},
    {"bonsai2-27b-ptq1_0", NULL, BONSAI("27B", "PTQ1_0"), 5946648928,
     "53107f530aa52eb00912263ab1ee29bd199261c87cd7b4ad4ca1318c1fe33ee3"},
    {"bonsai2-27b-pq2_0", "bonsai2-27b", BONSAI("27B", "PQ2_0"), 7206168928,
     "3907dc1658db1f78a9826bf8d5bcb8dc65db0d466388937af57f2294fae62ec1"},
    {"bonsai2.5-27b-ptq1_0", NULL, BONSAI_2_5("PTQ1_0"), 5993834848, NULL},
    {"bonsai2.5-27b-ptq1_0-mtp", NULL, BONSAI_2_5("PTQ1_0-mtp"), 6232818944, NULL},
    {"kindi-mtp-2b", NULL, "ahtx/kindi-mtp-heads", "kindi-mtp-2b-v1.npz", 60960552,
     "1b5c0c790a594af368c3646370c527c319cdb3bb0592dd3e523e752f721a5520"},
    {"smollm2-135m-instruct", "smollm2-135m", "HuggingFaceTB/SmolLM2-135M-Instruct", NULL, 271170520, NULL},
    {0},
};

const catalog_entry *catalog_find(const char *name)
{
    for (const catalog_entry *e = catalog; e->name; e++)
        if (strcasecmp(name, e->name) == 0 || (e->alias && strcasecmp(name, e->alias) == 0)) return e;
    return NULL;
}

const char *catalog_head_for(const catalog_entry *model)
{
    return model && strstr(model->repository, "Bonsai-2-2B") ? "kindi-mtp-2b" : NULL;
}

bool catalog_is_head(const catalog_entry *entry)
{
    return entry->file && strstr(entry->file, ".npz");
}
