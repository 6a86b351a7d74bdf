# `make install` takes the component "blaster". The .deb adds the component "service".
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME blaster)

install(TARGETS blasterd blaster DESTINATION bin)
install(DIRECTORY ../requirements DESTINATION share/doc/blaster)
install(FILES ../README.md ../CHANGELOG.md ../xmlBlaster.properties alerts.yml
        DESTINATION share/doc/blaster)

function(install_completion shell path)
  install(CODE "
    set(path \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${path}\")
    get_filename_component(folder \"\${path}\" DIRECTORY)
    file(MAKE_DIRECTORY \"\${folder}\")
    execute_process(COMMAND \"$<TARGET_FILE:blaster>\" completion ${shell}
                    OUTPUT_FILE \"\${path}\" COMMAND_ERROR_IS_FATAL ANY)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${CMAKE_INSTALL_PREFIX}/${path}\")")
endfunction()
install_completion(bash share/bash-completion/completions/blaster)
install_completion(zsh share/zsh/vendor-completions/_blaster)

include(library.cmake)
include(debian/package.cmake)
