#include "daemon/broker/catalog/names.h"

#include "daemon/broker/catalog/grant.h"

Object *names_find(Catalog *catalog, Text name) {
    if (name.length == 0 || name.length > MAX_NAME)
        return NULL;
    Object *object;
    HASH_FIND(hh, catalog->names, name.data, (unsigned)name.length, object);
    return object;
}

bool names_check(Catalog *catalog, Text name, const ObjectClass *class, bool replace,
                 Error *error) {
    const Object *holder = names_find(catalog, name);
    if (!holder || (replace && holder->class == class))
        return true;
    return refuse(error, EXISTS, "%s is the name of a %s; remove that, or choose another name",
                  holder->name, holder->class->kind);
}

/* Adding can fail, so the old holder goes last. For a moment the table has both. */
static bool add_to_table(Object *object, Text name, Error *error) {
    memcpy(object->name, name.data, name.length);
    HASH_ADD_KEYPTR(hh, object->catalog->names, object->name, (unsigned)name.length, object);
    if (!object->hh.tbl) {
        memset(object->name, 0, sizeof object->name);
        return refuse_no_memory(error);
    }
    charge_resize(&object->charge, object->charge.amount + sizeof(Entry));
    object_ref(object);
    return true;
}

static bool write_entry(Object *object, Error *error) {
    EntryKind kind = object->class == &buffer_class ? ENTRY_BUFFER : ENTRY_MODULE;
    Entry entry = object_entry(object, kind, text_of(object->name));
    object->class->fill_entry(object, &entry);
    if (!journal_write(object->catalog->tenant->journal, &object->entry, &entry, error))
        return false;
    object->serial = entry.serial;
    return true;
}

bool names_bind(Object *object, Text name, bool replace, Setback *setback) {
    Catalog *catalog = object->catalog;
    Error *error = &setback->error;
    if (!names_check(catalog, name, object->class, replace, error))
        return false;
    if (!object->class->deposit(object, tenant_depositor(catalog->tenant), setback))
        return false;

    Object *replaced = names_find(catalog, name);
    if (!add_to_table(object, name, error))
        return false;
    if (!write_entry(object, error)) {
        names_remove(object);
        return false;
    }
    if (replaced)
        names_remove(replaced);
    return true;
}

bool names_restore(Object *object, const Entry *entry, EntryIndex index, Error *error) {
    Text name = text_of(entry->name);
    Object *replaced = names_find(object->catalog, name);
    if (!add_to_table(object, name, error))
        return false;
    object->entry = index;
    object->serial = entry->serial;
    object->is_unproven = true;
    if (replaced)
        names_remove(replaced);
    return true;
}

void names_remove(Object *object) {
    journal_erase(object->catalog->tenant->journal, &object->entry);
    HASH_DEL(object->catalog->names, object);
    object->catalog->removals++;
    memset(object->name, 0, sizeof object->name);
    object->serial = 0;
    charge_resize(&object->charge, object->charge.amount - sizeof(Entry));
    Buffer *buffer = object_as(object, &buffer_class);
    if (buffer)
        grants_end(buffer);
    object_unref(object);
}

void names_remove_all(Catalog *catalog) {
    while (catalog->names)
        names_remove(catalog->names);
}
