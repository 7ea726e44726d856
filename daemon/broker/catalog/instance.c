#include "daemon/broker/catalog/instance.h"

#include <sys/mman.h>

#include "daemon/broker/broker.h"
#include "daemon/broker/device/context.h"
#include "protocol/memfd.h"

#define UNUSED_IMAGE_BYTES (64 * MIB)

enum {
    /* More than the largest graph can ask for in one attempt. */
    MAX_OCCUPANCIES = 1 << 15
};

typedef struct {
    uint32_t threads, shared;
    Dim3 cluster;
} OccupancyQuestion;

typedef struct {
    OccupancyQuestion question;
    Occupancy answer;
} KnownOccupancy;

static bool is_shareable(const Image *image) {
    return image->facts.variables.count == 0 && !image->facts.has_state;
}

static bool is_loaded(const Instance *instance) {
    return instance->loaded_in == instance->image->context->generation;
}

static bool is_unloading(const Instance *instance) {
    return chore_is_pending(&instance->chore) && instance->chore.order.type == CHORE_UNLOAD;
}

Instance *instance_open(Image *image, Error *error) {
    Context *context = image->context;
    list_for_each (Instance, instance, &context->instances, node)
        if (instance->image == image && is_shareable(image) && !is_unloading(instance)) {
            image->users--;
            return instance_ref(instance);
        }
    Instance *instance = malloc(sizeof *instance);
    if (!instance) {
        image->users--;
        (void)refuse_no_memory(error);
        return NULL;
    }
    *instance = (Instance){.references = 1,
                           .image = image,
                           .id = broker_new_id(context->domain->broker),
                           .journal = -1};
    list_append(&context->instances, &instance->node);
    return instance;
}

Instance *instance_ref(Instance *instance) {
    instance->references++;
    return instance;
}

void instance_unref(Instance **reference) {
    Instance *instance = *reference;
    *reference = NULL;
    if (!instance || --instance->references)
        return;
    Image *image = instance->image;
    instance->unused_since = context_now(image->context);
    charge_refund(&instance->account_charge);
    charge_refund(&instance->device_charge);
    chore_withdraw(&instance->chore);
    if (image->users == 1)
        chore_withdraw(&image->chore);
    broker_review_soon(image->context->domain->broker);
}

static uint64_t journal_size(const Instance *instance) {
    return 2 * instance->image->variable_bytes;
}

static void instance_free(Instance *instance) {
    if (instance->journal_data)
        munmap(instance->journal_data, journal_size(instance));
    close_descriptor(&instance->journal);
    free(instance->written);
    bytes_deinit(&instance->chore_tail);
    instance->image->users--;
    list_remove(&instance->node);
    free(instance);
}

/* Loading */

static void on_loaded(Chore *chore, ChoreOutcome *outcome) {
    Instance *instance = CONTAINER_OF(chore, Instance, chore);
    Image *image = instance->image;
    Error error;
    bytes_deinit(&instance->chore_tail);
    image_explain(image, outcome->failure);
    if (!chore_succeeded(outcome))
        return;
    instance->loaded_in = image->context->generation;
    if (!image->described && !image_describe(image, outcome->answer, &error))
        outcome->failure = failure_new(&error);
}

static bool list_variables(Instance *instance) {
    const Image *image = instance->image;
    Bytes *out = &instance->chore_tail;
    bytes_truncate(out, 0);
    for (size_t i = 0; i < image->facts.variables.count; i++) {
        VariableFacts facts = {0};
        if (instance->written && instance->written[i])
            facts = (VariableFacts){.size = image->variables[i].size,
                                    .journal_offset = image->variables[i].journal_offset,
                                    .written = true};
        const char *symbol = image->facts.variables.sorted[i];
        size_t start = RECORD_BEGIN(out, PART_VARIABLE, &facts);
        bytes_append(out, symbol, strlen(symbol) + 1);
        record_end(out, start);
    }
    return !out->failed;
}

static bool start_loading(Instance *instance, Error *error) {
    const Image *image = instance->image;
    if (!list_variables(instance))
        return refuse_no_memory(error);
    ChoreOrder order = {
        .type = CHORE_LOAD,
        .image = {.module = instance->id,
                  .image_size = image->code_size,
                  .journal_size = journal_size(instance)},
        .tail = bytes_text(&instance->chore_tail),
        .descriptor_count = instance->written ? 2 : 1,
        .descriptors = {image->facts.memfd, instance->journal},
        .done = on_loaded,
        .risky = !image->described,
    };
    chore_start(&instance->chore, image->context, &order);
    return true;
}

bool instance_ready(Instance *instance, Setback *setback) {
    if (!context_ready(instance->image->context, setback))
        return false;
    if (is_loaded(instance))
        return instance->image->described || refuse_no_memory(&setback->error);
    return image_compiled(instance->image, setback) &&
           (chore_is_pending(&instance->chore) || start_loading(instance, &setback->error)) &&
           wait_for(setback, &instance->chore.waiters);
}

bool instance_pay(Instance *instance, Setback *setback) {
    Context *context = instance->image->context;
    uint64_t size = instance->image->code_size + instance->image->variable_bytes;
    if (instance->account_charge.meter)
        return true;
    if (!heap_make_room(context, DEVICE_MEMORY, size, setback))
        return false;
    charge_take(&instance->account_charge, &context->domain->account->memory[DEVICE_MEMORY], size);
    charge_take(&instance->device_charge, &context->device->memory, size);
    return true;
}

static void on_unloaded(Chore *chore, ChoreOutcome *outcome) {
    (void)outcome;
    instance_free(CONTAINER_OF(chore, Instance, chore));
}

bool instances_trim(Context *context, uint64_t linger) {
    bool remain = false;
    list_for_each (Instance, instance, &context->instances, node) {
        if (instance->references || chore_is_pending(&instance->chore))
            continue;
        if (!is_loaded(instance))
            instance_free(instance);
        else if (is_shareable(instance->image) && instance->image->described &&
                 context_now(context) - instance->unused_since < linger)
            remain = true;
        else
            chore_start(&instance->chore, context,
                        &(ChoreOrder){CHORE_UNLOAD, .image.module = instance->id,
                                      .done = on_unloaded, .patient = true});
    }
    images_trim(context, UNUSED_IMAGE_BYTES);
    return remain;
}

bool instances_have_state(const Context *context) {
    list_for_each (Instance, instance, &context->instances, node)
        if (instance->references && instance->image->facts.has_state && is_loaded(instance))
            return true;
    return false;
}

/* Occupancy */

static void on_occupancy(Chore *chore, ChoreOutcome *outcome) {
    Instance *instance = CONTAINER_OF(chore, Instance, chore);
    const OccupancyChore *asked = &chore->order.occupancy;
    KnownOccupancy known = {.question = {asked->threads, asked->shared, asked->cluster}};
    if (!chore_succeeded(outcome) || outcome->answer.length != sizeof known.answer)
        return;
    memcpy(&known.answer, outcome->answer.data, sizeof known.answer);

    Bytes *answers = &instance->image->kernels[asked->kernel].occupancies;
    bytes_append(answers, &known, sizeof known);
    if (answers->failed)
        outcome->failure =
            failure_new(&(Error){GANTRY_E_OUT_OF_MEMORY, .message = "out of memory"});
    if (answers->failed || bytes_length(answers) > MAX_OCCUPANCIES * sizeof known)
        bytes_deinit(answers);
}

bool instance_occupancy(Instance *instance, Kernel *kernel, uint32_t threads, uint32_t shared,
                        Dim3 cluster, Occupancy *occupancy, Setback *setback) {
    OccupancyQuestion question = {threads, shared, cluster};
    bytes_for_each (const KnownOccupancy, known, &kernel->occupancies)
        if (!memcmp(&known->question, &question, sizeof question)) {
            *occupancy = known->answer;
            return true;
        }
    if (!instance_ready(instance, setback))
        return false;
    OccupancyChore ask = {.module = instance->id,
                          .kernel = (uint32_t)(kernel - instance->image->kernels),
                          .threads = threads,
                          .shared = shared,
                          .cluster = cluster};
    if (!chore_is_pending(&instance->chore))
        chore_start(&instance->chore, instance->image->context,
                    &(ChoreOrder){CHORE_OCCUPANCY, .occupancy = ask, .done = on_occupancy});
    return wait_for(setback, &instance->chore.waiters);
}

/* The journal */

bool instance_open_journal(Instance *instance, Error *error) {
    const Image *image = instance->image;
    if (instance->journal < 0 && broker_has_descriptors(image->context->domain->broker, error))
        instance->journal = memfd_new("gantry-journal", journal_size(instance), error);
    if (instance->journal >= 0 && !instance->journal_data)
        instance->journal_data = memfd_map(instance->journal, journal_size(instance), error);
    if (instance->journal_data && !instance->written &&
        !(instance->written = calloc(image->facts.variables.count, sizeof *instance->written)))
        return refuse_no_memory(error);
    return instance->written;
}

void instance_journal(Instance *instance, const Variable *variable, uint64_t offset, Text data) {
    char *place = instance->journal_data + variable->journal_offset + offset;
    memcpy(place, data.data, data.length);
    memset(place + variable->size, true, data.length);
    instance->written[variable - instance->image->variables] = true;
}
