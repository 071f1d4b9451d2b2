//! Offloading from threads that hold the dynamic loader's lock, or that are not libomp's helpers.

use offsim_tests::{Program, run};

#[test]
fn a_constructor_offloads_while_another_thread_waits_for_the_loader() {
    let plugin = Program::build("helpers/constructor-plugin.c", &["-shared", "-fPIC"]);
    let host = Program::build("helpers/constructor-host.c", &["-rdynamic"]);
    // The other thread starts a device, or loads the plugin's image on a unified one.
    for (options, arguments) in
        [(&[][..], &[][..]), (&["--unified"], &[]), (&["--unified"], &["started"])]
    {
        run(host.under(options).arg(&plugin.path).args(arguments)).success();
    }
}

#[test]
fn a_constructor_offloads_while_other_threads_wait_for_a_mapping() {
    let plugin = Program::build("helpers/constructor-plugin.c", &["-shared", "-fPIC"]);
    let host = Program::build("helpers/constructor-waiters.c", &["-rdynamic"]);
    run(host.under(&[]).arg(&plugin.path)).success();
}

#[test]
fn an_image_that_is_slow_to_load_is_loaded_once_for_all_threads() {
    let program = Program::build("helpers/slow-image.c", &[]);
    assert_eq!(run(&mut program.under(&[])).success().stdout, "constructed\n");
}

#[test]
fn only_a_target_task_leaves_work_behind_whatever_its_thread() {
    let program = Program::build("helpers/ordinary-threads.c", &[]);
    run(program.under(&[]).env("LIBOMP_NUM_HIDDEN_HELPER_THREADS", "0")).success();
}
