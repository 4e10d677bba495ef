# The libraries that users link, and the functions that add layers and modules to them.
#
#   memyard, memyard_static            everything
#   memyard_plan, memyard_plan_static  the planner alone, which needs only libc
#   memyard_internal                   everything with its internal symbols, for tests

# Gives a library its public headers and the name that it has once installed.
function(memyard_publish target)
  target_include_directories(${target} INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
                                                 "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
  target_link_libraries(${target} PRIVATE Threads::Threads ${ARGN})
  add_library(memyard::${target} ALIAS ${target})
  if(MEMYARD_INSTALL)
    install(TARGETS ${target} EXPORT memyard)
  endif()
endfunction()

# Internal functions have no prefix and would clash with the user's. So the archive holds one object, linked from
# all the others, in which hidden symbols have become local.
function(memyard_static_library name)
  set(objects "$<GENEX_EVAL:$<TARGET_PROPERTY:${name},SOURCES>>")
  set(linked "${PROJECT_BINARY_DIR}/${name}.o")
  add_custom_command(OUTPUT "${linked}"
                     COMMAND "${CMAKE_LINKER}" -r -o "${linked}" "${objects}"
                     COMMAND "${CMAKE_OBJCOPY}" --localize-hidden "${linked}"
                     DEPENDS ${name} COMMAND_EXPAND_LISTS VERBATIM)
  add_library(${name}_static STATIC "${linked}")
  set_target_properties(${name}_static PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE C)
  memyard_publish(${name}_static ${ARGN})
endfunction()

# memyard_library(NAME [system library...])
function(memyard_library name)
  set(exports "${PROJECT_SOURCE_DIR}/cmake/exports.map")
  add_library(${name} SHARED)
  set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                           LINK_DEPENDS "${exports}")
  target_link_options(${name} PRIVATE "LINKER:--version-script=${exports}" LINKER:-Bsymbolic-functions)
  memyard_publish(${name} ${ARGN})
  if(MEMYARD_STATIC)
    memyard_static_library(${name} ${ARGN})
  endif()
endfunction()

memyard_library(memyard_plan)
if(MEMYARD_RUNTIME)
  memyard_library(memyard ${CMAKE_DL_LIBS})
endif()

add_library(memyard_internal STATIC EXCLUDE_FROM_ALL)
target_include_directories(memyard_internal PUBLIC "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(memyard_internal PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# memyard_layer(NAME source...) compiles the sources once, as memyard_NAME_layer, for every library that holds them.
function(memyard_layer name)
  set(layer memyard_${name}_layer)
  add_library(${layer} OBJECT ${ARGN})
  target_include_directories(${layer} PUBLIC "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src")
  # Lets the compiler inline one public function into another.
  target_compile_options(${layer} PRIVATE -fno-semantic-interposition)

  set(libraries memyard_internal)
  if(MEMYARD_RUNTIME)
    list(APPEND libraries memyard)
  endif()
  if(name MATCHES "^(base|plan)$")
    list(APPEND libraries memyard_plan)
  endif()
  foreach(library IN LISTS libraries)
    target_sources(${library} PRIVATE "$<TARGET_OBJECTS:${layer}>")
  endforeach()
endfunction()

# memyard_place(TARGET FOLDER) builds and installs a library in lib/memyard/FOLDER, from where it finds libmemyard.
function(memyard_place target folder)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/../.."
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/memyard/${folder}")
  if(MEMYARD_INSTALL)
    install(TARGETS ${target} LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/memyard/${folder}")
  endif()
endfunction()
