/* The elements of buffers that exist, for the commands that read or change them. */
#pragma once

#include "client/cli/cli.h"
#include "client/cli/formats/writer.h"

/*
 * Turns the view's name into a handle, and its dtype into the real one: a dtype that contradicts a
 * buffer's is refused. Returns the shape of the whole buffer or variable.
 */
gantry_shape view_open(gantry_connection *gpu, gantry_view *view);

/* Writes the elements that the writer's shape counts, from a view with its offset and stride. */
void view_download(Cli *cli, gantry_view view, Writer *writer);
