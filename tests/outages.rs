//! A server that is down is waited for, with one clear log line.

use crate::harness::people::*;
use crate::harness::{Proxy, World};

run_on!([servers]:
    a_source_that_is_down_at_the_start_is_waited_for,
    a_store_that_is_down_at_the_start_is_waited_for,
    a_broker_that_is_down_at_the_start_is_waited_for,
    changes_made_while_each_server_is_unreachable_arrive,
    an_unreachable_source_holds_up_no_other,
    sigterm_ends_a_service_that_is_waiting,
);

fn is_waited_for(mut world: World, mut proxy: Proxy, service: &str) {
    world.bank.insert(1, &olga());
    proxy.hang_up_after(0);
    world.start_service(service);
    world.until("it has tried several times", || proxy.hang_ups() >= 6);

    let complaints = world.service(service).complaints();
    let [line] = &complaints[..] else { panic!("not one line: {complaints:#?}") };
    assert!(line.contains("waiting") && line.contains(&proxy.address().to_string()), "{line}");
    assert!(!line.contains("guest:guest"), "{line}");

    proxy.restore();
    world.load();
    world.check();
}

fn a_source_that_is_down_at_the_start_is_waited_for(mut world: World) {
    let proxy = Proxy::intercept(&mut world.bank.url);
    is_waited_for(world, proxy, "agent");
}

fn a_store_that_is_down_at_the_start_is_waited_for(mut world: World) {
    let proxy = Proxy::intercept(&mut world.store_url);
    is_waited_for(world, proxy, "transformer");
}

fn a_broker_that_is_down_at_the_start_is_waited_for(mut world: World) {
    let proxy = Proxy::intercept(world.broker_url.as_mut().unwrap());
    is_waited_for(world, proxy, "transformer");
}

fn await_complaint(world: &World, proxy: &Proxy) {
    let address = proxy.address().to_string();
    let complaints = || world.services.iter().flat_map(|service| service.complaints());
    world.until("the outage is logged", || complaints().any(|line| line.contains(&address)));
}

fn changes_made_while_each_server_is_unreachable_arrive(mut world: World) {
    let urls = [
        &mut world.bank.url,
        &mut world.lender.url,
        &mut world.store_url,
        world.broker_url.as_mut().unwrap(),
    ];
    let mut proxies = urls.map(Proxy::intercept);
    world.bank.never_sweep();
    world.lender.never_sweep();
    world.load();

    for (key, (proxy, person)) in proxies.iter_mut().zip([olga(), bohumil(), cecilie(), ivo()]).enumerate() {
        proxy.cut();
        world.bank.insert(key, &person);
        world.lender.insert(key, &person);
        await_complaint(&world, proxy);
        proxy.restore();
        assert_eq!(world.await_id(&world.bank, key), world.await_id(&world.lender, key));
    }
    world.settle();
}

fn an_unreachable_source_holds_up_no_other(mut world: World) {
    let mut proxy = Proxy::intercept(&mut world.bank.url);
    world.bank.insert(1, &olga());
    world.load();
    proxy.cut();
    await_complaint(&world, &proxy);

    world.lender.insert(1, &olga());

    assert_eq!(world.await_id(&world.lender, 1), world.bank.id(1));
    let timed_out = world.onefold(&["wait", "--timeout", "2s"]).fails();
    assert!(timed_out.contains("bank"), "{timed_out}");
    proxy.restore();
    world.settle();
}

fn sigterm_ends_a_service_that_is_waiting(mut world: World) {
    let mut proxy = Proxy::intercept(&mut world.store_url);
    proxy.cut();
    world.start();
    world.until("each service is waiting", || {
        world.services.iter().all(|service| !service.complaints().is_empty())
    });
    world.stop();
}
