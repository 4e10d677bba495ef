find_library(MEMYARD_JANSSON_LIBRARY jansson REQUIRED)

add_library(memyard_command_objects OBJECT
            check_command.c devices_command.c main.c options.c output_file.c pattern.c plan_command.c
            progress.c replay_command.c report.c run_command.c steps.c timeline.c)
target_link_libraries(memyard_command_objects PUBLIC memyard_lifetimes memyard "${MEMYARD_JANSSON_LIBRARY}")

add_executable(memyard_command)
target_link_libraries(memyard_command PRIVATE memyard_command_objects)

file(RELATIVE_PATH lib_from_bin "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_target_properties(memyard_command PROPERTIES OUTPUT_NAME memyard INSTALL_RPATH "$ORIGIN/${lib_from_bin}")

if(MEMYARD_INSTALL)
  install(TARGETS memyard_command)
  install(FILES memyard.1 DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
  install(FILES completion.bash DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions" RENAME memyard)
endif()
