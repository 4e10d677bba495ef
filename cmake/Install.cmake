# The headers, the CMake and pkg-config files, and the Debian package. Nothing installed names the prefix.

include(CMakePackageConfigHelpers)

install(DIRECTORY include/memyard TYPE INCLUDE)
install(DIRECTORY docs/ TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/memyard")
install(EXPORT memyard NAMESPACE memyard:: FILE memyard-targets.cmake DESTINATION "${package_folder}")
write_basic_package_version_file(memyard-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/memyard-config.cmake "${PROJECT_BINARY_DIR}/memyard-config-version.cmake"
        DESTINATION "${package_folder}")

function(memyard_pkg_config library description)
  file(RELATIVE_PATH include_from_lib "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  string(REPLACE _ - package ${library})
  configure_file(cmake/memyard.pc.in ${package}.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/${package}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endfunction()

if(MEMYARD_RUNTIME)
  memyard_pkg_config(memyard "${PROJECT_DESCRIPTION}")
endif()
memyard_pkg_config(memyard_plan "The static memory planner of memyard")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The memyard maintainers")
  set(CPACK_PACKAGE_DESCRIPTION "The memory layer for inference engines, ML compilers and offload runtimes.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  # Listed by hand: a scan would also demand the GPU drivers, without which a backend is merely absent.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.34), libcsv3, libjansson4")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS ocl-icd-libopencl1)
  include(CPack)
endif()
