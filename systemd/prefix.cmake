# Runs while installing, since `cmake --install --prefix` and CPack choose the prefix only then.
get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
if(prefix STREQUAL "/usr")
  set(config_folder /etc/gantry)
  set(zsh_folder vendor-completions)
else()
  set(config_folder "${prefix}/etc/gantry")
  set(zsh_folder site-functions)
endif()
set(config "${config_folder}/gantry.conf")

# Fills in TEMPLATE.in. It writes straight to its place, so `sudo` leaves nothing in the build tree.
macro(install_filled template folder)
  get_filename_component(name ${template} NAME)
  message(STATUS "Installing: $ENV{DESTDIR}${prefix}/${folder}/${name}")
  configure_file("${CMAKE_CURRENT_LIST_DIR}/${template}.in"
    "$ENV{DESTDIR}${prefix}/${folder}/${name}" @ONLY NO_SOURCE_PERMISSIONS)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${prefix}/${folder}/${name}")
endmacro()

install_filled(gantry.pc lib/pkgconfig)
if(NOT client_only)
  install_filled(system/gantry.service lib/systemd/system)
  install_filled(user/gantry.service share/systemd/user)
  if(NOT EXISTS "$ENV{DESTDIR}${config}")
    file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/gantry.conf" DESTINATION "${config_folder}")
  endif()
endif()
