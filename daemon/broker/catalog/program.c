#include "daemon/broker/catalog/program.h"

static bool can_be_shared(const Image *image) {
    return image->facts.variables.count == 0 && !image->facts.has_state;
}

static bool is_compiled(const Program *program) {
    return program->compiled_in == program->seat->generation;
}

static bool is_loaded(const Program *program) {
    return program->loaded_in == program->seat->generation;
}

/* References */

static Program *find_shared(Loader *loader, const Image *image) {
    if (!can_be_shared(image))
        return NULL;
    list_for_each (Program, program, &loader->programs, node)
        if (program->image == image)
            return program;
    return NULL;
}

static Program *program_new(Loader *loader, Image *image, Error *error) {
    Program *program = allocate(sizeof *program, error);
    if (!program)
        return NULL;
    program->seat = loader->seat;
    program->image = image;
    program->id = seat_new_id(loader->seat);
    program->values.memfd = -1;
    list_init(&program->twins);
    image->programs++;
    list_append(&loader->programs, &program->node);
    return program;
}

Program *program_open(Loader *loader, Image *image, Error *error) {
    Program *program = find_shared(loader, image);
    if (!program)
        program = program_new(loader, image, error);
    if (!program)
        return NULL;
    if (program->references == 0)
        image->programs_in_use++;
    return program_ref(program);
}

void program_follow(Program *twin, Program *original) {
    if (can_be_shared(original->image))
        return;
    twin->original = program_ref(original);
    list_append(&original->twins, &twin->in_original);
}

void program_unref(Program **reference) {
    Program *program = *reference;
    if (!program)
        return;
    *reference = NULL;
    if (--program->references)
        return;
    Image *image = program->image;
    image->programs_in_use--;
    list_remove(&program->in_original);
    program_unref(&program->original);
    /* What is kept only for reuse must not take up the store. */
    store_withdraw(&program->values.deposit);
    if (image->programs_in_use == 0)
        store_withdraw(&image->deposit);
    program->unused_since = seat_now(program->seat);
    charge_refund(&program->account_charge);
    charge_refund(&program->device_charge);
    charge_refund(&program->address_memory);
    free(program->addresses);
    program->addresses = NULL;

    /* Its client has left in mid-load, and a load that nobody wants must not hold back work. */
    chore_withdraw(&program->chore);
    clock_review_soon(program->seat->clock);
}

bool program_prepare_write(Program *program, const Variable *variable, uint64_t size,
                           Error *error) {
    Tenant *tenant = program->seat->tenant;
    if (!values_open(&program->values, tenant, program_description(program), error))
        return false;
    return values_make_room(&program->values, tenant, variable, size, error);
}

/* Loading */

static void on_compiled(Chore *chore, ChoreOutcome *outcome) {
    Program *program = CONTAINER_OF(chore, Program, chore);
    image_explain(program->image, outcome->failure);
    if (chore_succeeded(outcome))
        program->compiled_in = program->seat->generation;
}

/* A cubin skips this step, in which it could only wait behind other modules. */
static bool needs_compiling(const Program *program) {
    return program->image->facts.format != FORMAT_CUBIN && !is_compiled(program);
}

static void start_compiling(Program *program) {
    const Image *image = program->image;
    ChoreOrder order = {
        .type = CHORE_COMPILE,
        .image = {.module = program->id, .image_size = image->facts.size},
        .descriptor_count = 1,
        .descriptors = {image->facts.memfd},
        .done = on_compiled,
        .risky = !image->described,
    };
    seat_start_chore(program->seat, &program->chore, &order);
}

static bool note_addresses(Program *program, Text answer, Error *error) {
    size_t count = program->image->facts.variables.count;
    if (count == 0 || program->references == 0)
        return true;
    if (!program->addresses)
        program->addresses = allocate(count * sizeof(uint64_t), error);
    if (!program->addresses)
        return false;
    tenant_charge(program->seat->tenant, &program->address_memory, DAEMON_MEMORY,
                  count * sizeof(uint64_t));
    description_read_addresses(answer, program->addresses, count);
    return true;
}

const uint64_t *program_addresses(const Program *program) {
    return is_loaded(program) ? program->addresses : NULL;
}

static void on_loaded(Chore *chore, ChoreOutcome *outcome) {
    Program *program = CONTAINER_OF(chore, Program, chore);
    Image *image = program->image;
    bytes_deinit(&program->chore_tail);
    image_explain(image, outcome->failure);
    /* The worker forgets a module that fails to load. */
    if (outcome->failure)
        program->compiled_in = 0;
    if (!chore_succeeded(outcome))
        return;
    program->loaded_in = program->seat->generation;
    Error error;
    bool is_described = image->described || image_describe(image, outcome->answer, &error);
    if (!is_described || !note_addresses(program, outcome->answer, &error))
        outcome->failure = failure_new(&error);
}

static const Values *values_of(const Program *program) {
    return program->original ? &program->original->values : &program->values;
}

/* The driver cannot list a module's variables, so the worker is told which to look for. */
static void list_variables(const Program *program, Bytes *out) {
    const Symbols *symbols = &program->image->facts.variables;
    const Values *values = values_of(program);
    for (size_t i = 0; i < symbols->count; i++) {
        VariableFacts facts = {0};
        const ValueRow *row = values->rows ? &values->rows[i] : NULL;
        if (row && row->is_written)
            facts = (VariableFacts){.size = row->size, .offset = row->offset, .written = true};
        size_t start = RECORD_BEGIN(out, PART_VARIABLE, &facts);
        bytes_append(out, symbols->sorted[i], strlen(symbols->sorted[i]) + 1);
        record_end(out, start);
    }
}

static bool start_loading(Program *program, Error *error) {
    const Image *image = program->image;
    const Values *values = values_of(program);
    list_variables(program, &program->chore_tail);
    if (program->chore_tail.failed) {
        bytes_deinit(&program->chore_tail);
        return refuse_no_memory(error);
    }
    ChoreOrder order = {
        .type = CHORE_LOAD,
        .image = {.module = program->id,
                  .image_size = image->facts.size,
                  .values_size = values->size,
                  .asserts = image->facts.asserts},
        .tail = bytes_text(&program->chore_tail),
        .descriptor_count = values->rows ? 2 : 1,
        .descriptors = {image->facts.memfd, values->memfd},
        .done = on_loaded,
        /* An image that has loaded once cannot be what killed a later worker. */
        .risky = !image->described,
    };
    seat_start_chore(program->seat, &program->chore, &order);
    return true;
}

bool program_ready(Program *program, Setback *setback) {
    if (!seat_ready(program->seat, setback))
        return false;
    if (is_loaded(program)) {
        if (!program->image->described)
            return refuse_no_memory(&setback->error);
        return true;
    }
    if (chore_is_pending(&program->chore))
        return wait_for(setback, &program->chore.waiters);
    if (needs_compiling(program))
        start_compiling(program);
    else if (!start_loading(program, &setback->error))
        return false;
    return wait_for(setback, &program->chore.waiters);
}

void program_charge(Program *program, uint64_t variable_bytes) {
    Seat *seat = program->seat;
    uint64_t size = program->image->facts.size + variable_bytes;
    tenant_charge(seat->tenant, &program->account_charge, DEVICE_MEMORY, size);
    charge_take(&program->device_charge, &seat->device->memory.meter, size);
}

bool program_pay(Program *program, Setback *setback) {
    if (program->account_charge.meter)
        return true;
    uint64_t variable_bytes = program_description(program)->variable_bytes;
    if (!seat_room_ready(program->seat, program->image->facts.size + variable_bytes, setback))
        return false;
    program_charge(program, variable_bytes);
    return true;
}

/* Occupancy */

static void on_occupancy(Chore *chore, ChoreOutcome *outcome) {
    Program *program = CONTAINER_OF(chore, Program, chore);
    const OccupancyChore *asked = &chore->order.occupancy;
    KnownOccupancy known = {.question = {asked->kernel, asked->threads, asked->shared,
                                         asked->cluster, asked->multiprocessors}};
    if (!chore_succeeded(outcome) || outcome->answer.length != sizeof known.answer)
        return;
    memcpy(&known.answer, outcome->answer.data, sizeof known.answer);
    if (!image_keep_occupancy(program->image, &known))
        outcome->failure =
            failure_new(&(Error){GANTRY_E_OUT_OF_MEMORY, .message = "out of memory"});
}

bool program_occupancy(Program *program, const Kernel *kernel, uint32_t threads, uint32_t shared,
                       Dim3 cluster, Occupancy *occupancy, Setback *setback) {
    uint32_t multiprocessors = program->seat->facts.multiprocessors;
    KnownOccupancy known = {.question = {kernel->index, threads, shared, cluster, multiprocessors}};
    if (image_recall_occupancy(program->image, &known)) {
        *occupancy = known.answer;
        return true;
    }
    if (!program_ready(program, setback))
        return false;
    OccupancyChore ask = {.module = program->id,
                          .kernel = kernel->index,
                          .threads = threads,
                          .shared = shared,
                          .cluster = cluster,
                          .multiprocessors = multiprocessors};
    if (!chore_is_pending(&program->chore))
        seat_start_chore(program->seat, &program->chore,
                         &(ChoreOrder){CHORE_OCCUPANCY, .occupancy = ask, .done = on_occupancy});
    return wait_for(setback, &program->chore.waiters);
}

/* Unloading */

static void program_free(Program *program) {
    list_remove(&program->node);
    free(program);
}

static void on_unloaded(Chore *chore, ChoreOutcome *outcome) {
    (void)outcome;
    program_free(CONTAINER_OF(chore, Program, chore));
}

/* Unloading may wait long for an idle moment, so what the broker holds for it goes first. */
static void discard(Program *program) {
    values_close(&program->values);
    program->image->programs--;
    program->image = NULL;
    if (!is_compiled(program) && !is_loaded(program)) {
        program_free(program);
        return;
    }
    seat_start_chore(program->seat, &program->chore,
                     &(ChoreOrder){CHORE_UNLOAD, .image.module = program->id, .done = on_unloaded,
                                   .patient = true});
}

static bool is_worth_keeping(const Program *program, uint64_t linger) {
    const Image *image = program->image;
    if (!is_loaded(program) || !image->described || !can_be_shared(image))
        return false;
    return seat_now(program->seat) - program->unused_since < linger;
}

bool programs_trim(Loader *loader, uint64_t linger) {
    bool remain = false;
    list_for_each (Program, program, &loader->programs, node) {
        if (program->references || chore_is_pending(&program->chore))
            continue;
        if (is_worth_keeping(program, linger))
            remain = true;
        else
            discard(program);
    }
    return remain;
}

/* Questions */

/* A client that holds a module without a name may have given its constants' addresses to kernels.
 */
static bool has_state(const Program *program) {
    const ImageFacts *facts = &program->image->facts;
    bool is_named = deposit_locker(&program->values.deposit) != 0;
    return facts->has_state || (facts->variables.count > 0 && !is_named);
}

bool programs_have_state(const Loader *loader) {
    list_for_each (Program, program, &loader->programs, node) {
        if (!program->references || !is_loaded(program))
            continue;
        if (has_state(program))
            return true;
    }
    return false;
}

void loader_count_lingering(const Loader *loader, uint64_t amounts[RESOURCE_COUNT]) {
    list_for_each (Program, program, &loader->programs, node) {
        if (program->references)
            continue;
        amounts[DAEMON_MEMORY] += program->values.memory_charge.amount;
        amounts[DESCRIPTORS] += program->values.descriptor_charge.amount;
    }
    list_for_each (Image, image, &loader->images, node) {
        if (image->programs_in_use)
            continue;
        amounts[DAEMON_MEMORY] += image->memory_charge.amount;
        amounts[DESCRIPTORS] += image->descriptor_charge.amount;
    }
}
