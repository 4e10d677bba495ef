# The layers, lowest first. Each may include only those before it.

add_subdirectory(base)
add_subdirectory(plan)
if(MEMYARD_RUNTIME)
  add_subdirectory(device)
  add_subdirectory(memory)
  add_subdirectory(transfer)
  add_subdirectory(engine)
endif()
